! `use enzyme`. Every argument comes as a descriptor, and the link step passes on what the
! differentiated procedure expects.
#define FIRST a1, a2, a3, a4, a5, a6, a7, a8, a9, a10, a11, a12, a13, a14, a15, a16, a17, a18, a19, a20
#define SECOND b1, b2, b3, b4, b5, b6, b7, b8, b9, b10, b11, b12, b13, b14, b15, b16, b17, b18, b19, b20
#define THIRD c1, c2, c3, c4, c5, c6, c7, c8, c9, c10, c11, c12, c13, c14, c15, c16, c17, c18, c19, c20
module enzyme
  use iso_c_binding, only: c_int
  implicit none
  private
  public :: enzyme_autodiff, enzyme_fwddiff

  integer(c_int), public, bind(c) :: enzyme_const, enzyme_dup, enzyme_dupnoneed

  interface enzyme_autodiff
    subroutine fortran__enzyme_autodiff(f, FIRST, SECOND, THIRD)
      external :: f
      class(*), dimension(..), optional :: FIRST, SECOND, THIRD
    end subroutine
  end interface

  interface enzyme_fwddiff
    subroutine fortran__enzyme_fwddiff(f, FIRST, SECOND, THIRD)
      external :: f
      class(*), dimension(..), optional :: FIRST, SECOND, THIRD
    end subroutine
  end interface
end module
