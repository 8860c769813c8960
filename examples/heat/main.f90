! Finds a rod's conductivity from its temperatures, by gradient descent.
program main
  use enzyme
  use rod
  implicit none
  real(8) :: start(21) = 0, measured(21), guess = 0.1d0, slope, error, seed
  integer :: step

  start(11) = 10
  measured = cooled(start, 0.2d0)
  do step = 1, 500
    slope = 0
    seed = 1
    call enzyme_autodiff(misfit, enzyme_dup, guess, slope, enzyme_const, start, enzyme_const, measured, &
                         enzyme_dup, error, seed)
    guess = guess - 0.002d0 * slope
  end do
  print '(a, f6.4)', 'conductivity ', guess
end program
