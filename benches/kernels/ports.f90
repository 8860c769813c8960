! Some of the kernels in Fortran, for the same harness.
module ports
  use enzyme
  use iso_c_binding
  implicit none
contains
  real(8) function soft_maximum(x)
    real(8), intent(in) :: x(:)
    real(8) :: largest
    largest = maxval(x)
    soft_maximum = largest + log(sum(exp(x - largest)))
  end function

  real(c_double) function network(x, n, data, m, d) bind(c, name='network_primal')
    integer(c_int), value :: n, m, d
    real(c_double), intent(in) :: x(n), data(d, m / d)
    integer, parameter :: classes = 8
    real(8) :: hidden(n / (d + classes)), scores(classes)
    integer :: width, row, i
    width = size(hidden)
    network = 0
    do row = 1, m / d
      do i = 1, width
        hidden(i) = dot_product(x((i - 1) * d + 1:i * d), data(:, row))
      end do
      hidden = tanh(hidden)
      do i = 1, classes
        scores(i) = dot_product(x(width * (d + i - 1) + 1:width * (d + i)), hidden)
      end do
      network = network + soft_maximum(scores) - scores(mod(row - 1, classes) + 1)
    end do
  end function

  subroutine network_gradient(x, dx, n, data, m, d) bind(c)
    integer(c_int), value :: n, m, d
    real(c_double) :: x(n), dx(n), data(m)
    call enzyme_autodiff(network, enzyme_dup, x, dx, enzyme_const, n, enzyme_const, data, enzyme_const, m, enzyme_const, d)
  end subroutine

  real(c_double) function stencil(x, n, data, m, d) bind(c, name='stencil_primal')
    integer(c_int), value :: n, m, d
    real(c_double), intent(in) :: x(n), data(*)
    real(8), allocatable :: u(:, :), diffusion(:, :)
    integer :: s, step
    s = nint(sqrt(real(n)))
    allocate(u(s, s), diffusion(s, s))
    u = reshape(x, [s, s])
    do step = 1, m
      diffusion = 0
      diffusion(2:s - 1, 2:s - 1) = u(2:s - 1, :s - 2) + u(:s - 2, 2:s - 1) - 4 * u(2:s - 1, 2:s - 1) + u(3:, 2:s - 1) + u(2:s - 1, 3:)
      u = u + 0.1d0 * diffusion + 0.05d0 * u * (1 - u**2)
    end do
    stencil = sum(u**2)
  end function

  subroutine stencil_gradient(x, dx, n, data, m, d) bind(c)
    integer(c_int), value :: n, m, d
    real(c_double) :: x(n), dx(n), data(m)
    call enzyme_autodiff(stencil, enzyme_dup, x, dx, enzyme_const, n, enzyme_const, data, enzyme_const, m, enzyme_const, d)
  end subroutine
end module
