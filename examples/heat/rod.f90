! Heat spreads along a rod whose ends are kept cold.
module rod
  implicit none
contains
  function cooled(start, conductivity) result(u)
    real(8), intent(in) :: start(:), conductivity
    real(8), allocatable :: u(:)
    integer :: n, step
    u = start
    n = size(u)
    do step = 1, 50
      u(2:n - 1) = u(2:n - 1) + conductivity * (u(:n - 2) - 2 * u(2:n - 1) + u(3:))
    end do
  end function

  subroutine misfit(conductivity, start, measured, error)
    real(8), intent(in) :: conductivity, start(:), measured(:)
    real(8), intent(out) :: error
    error = sum((cooled(start, conductivity) - measured)**2)
  end subroutine
end module
