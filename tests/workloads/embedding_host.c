// A program that has Python inside it. Usage: embedding_host SCRIPT
// The script can call host.call_back(function).

#include <Python.h>

static PyObject* CallBack(PyObject* self, PyObject* function) {
  (void)self;
  PyObject* result = PyObject_CallNoArgs(function);
  Py_XDECREF(result);
  Py_RETURN_NONE;
}

static PyMethodDef methods[] = {{"call_back", CallBack, METH_O, NULL}, {NULL, NULL, 0, NULL}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "host", NULL, -1, methods};
static PyObject* MakeModule(void) { return PyModule_Create(&module); }

int main(int count, char** words) {
  PyImport_AppendInittab("host", MakeModule);
  Py_Initialize();
  const int status = count == 2 ? PyRun_SimpleFile(fopen(words[1], "r"), words[1]) : -1;
  Py_Finalize();
  return status != 0;
}
