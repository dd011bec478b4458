# The types of the compiled loops. cython/cimports/buffers.pyi gives the same names to mypy.
from libc.stdint cimport int64_t, uint64_t

ctypedef int64_t Int
ctypedef uint64_t Bits
ctypedef int64_t[::1] IntView
ctypedef double[::1] FloatView
ctypedef unsigned char[::1] BoolView
ctypedef unsigned char[::1] ByteView
# The address of a run of cells, for the innermost loops.
ctypedef double* Row
ctypedef int64_t* IntRow
# What a procedure returns. Unlike void, it can signal an exception without the GIL.
ctypedef int Void

# Cython releases a reference in thousands of places around the loops. A call there, in place of Python's inline
# code, saves a fifth of the C compiler's time. setup.py asks for it unless the loops themselves use objects.
cdef extern from *:
    """
    #ifdef PRMKB_RELEASE_BY_CALL
    #undef Py_DECREF
    #undef Py_XDECREF
    #define Py_DECREF(object) Py_DecRef((PyObject *)(object))
    #define Py_XDECREF(object) Py_DecRef((PyObject *)(object))
    #endif
    """

cdef extern from "<fenv.h>" nogil:
    int FE_UNDERFLOW, FE_OVERFLOW
    int feclearexcept(int)
    int fetestexcept(int)
