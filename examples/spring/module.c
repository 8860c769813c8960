/* A Python module with the chain's energy and its gradient. */
#include "chain.h"
#include <Python.h>

extern int enzyme_dup, enzyme_const;
void __enzyme_autodiff(void *, ...);

/* energy(height, slope) adds the gradient to slope. Both are arrays of float64, of one length. */
static PyObject *energy(PyObject *module, PyObject *arguments) {
  Py_buffer height, slope;
  if (!PyArg_ParseTuple(arguments, "y*w*", &height, &slope))
    return NULL;
  int beads = height.len / sizeof(double);
  PyObject *result = NULL;
  if (beads > 0 && slope.len == height.len) {
    __enzyme_autodiff((void *)chain_energy, enzyme_dup, height.buf, slope.buf, enzyme_const, beads);
    result = PyFloat_FromDouble(chain_energy(height.buf, beads));
  } else {
    PyErr_SetString(PyExc_ValueError, "expected two arrays of the same length");
  }
  PyBuffer_Release(&height);
  PyBuffer_Release(&slope);
  return result;
}

static PyMethodDef functions[] = {{"energy", energy, METH_VARARGS}, {NULL}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "spring", NULL, 0, functions};

PyMODINIT_FUNC PyInit_spring(void) { return PyModuleDef_Init(&definition); }
