! Shared by the Fortran test programs.
module checks
  use enzyme
  implicit none
contains
  subroutine check(what, got, want)
    character(*) :: what
    real(8), intent(in) :: got, want
    if (.not. abs(got - want) <= 1d-6 * (1 + abs(want))) then
      print *, what, ' is ', got, ', not ', want, ': WRONG'
      stop 1
    end if
  end subroutine

  ! Compares both modes with differences. They are asked for by `reverse` and `forward`.
  subroutine check_gradient(what, f, reverse, forward)
    character(*) :: what
    interface
      subroutine f(x, y)
        real(8) :: x(:), y
      end subroutine
      subroutine reverse(x, dx, y, dy)
        real(8) :: x(:), dx(:), y, dy
      end subroutine
    end interface
    procedure(reverse) :: forward
    real(8), parameter :: start(6) = [0.3d0, -0.7d0, 0.5d0, 1.1d0, 0.9d0, -0.2d0], h = 1d-5
    real(8) :: x(6), dx(6), along(6), y, dy, above, below, plain
    integer :: i
    x = start; call f(x, plain)
    x = start; dx = 0; dy = 1
    call reverse(x, dx, y, dy)
    call check(what // ', its value', y, plain)
    do i = 1, 6
      along = 0; along(i) = 1
      x = start + h * along; call f(x, above)
      x = start - h * along; call f(x, below)
      call check(what // ' in reverse', dx(i), (above - below) / (2 * h))
      x = start; call forward(x, along, y, dy)
      call check(what // ' forward', dy, dx(i))
    end do
  end subroutine
end module
