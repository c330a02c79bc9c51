// Prints where a CPython build keeps what collector/python/layout.cc lists, from its own headers.

#define Py_BUILD_CORE 1
#include <Python.h>
// These must follow Python.h.
#include <frameobject.h>
#include <internal/pycore_interp.h>
#include <internal/pycore_runtime.h>
#include <stddef.h>
#if PY_MINOR_VERSION >= 11
#include <internal/pycore_dict.h>
#include <internal/pycore_frame.h>
#endif
#if PY_MINOR_VERSION >= 14
#include <internal/pycore_interpframe_structs.h>
#endif

#define VALUE(name, value) printf("%s %d\n", #name, (int)(value))
#define FIELD(name, type, member) VALUE(name, offsetof(type, member))

static void PrintRuntime(void) {
  FIELD(runtime_interpreters, _PyRuntimeState, interpreters.head);
  FIELD(interpreter_next, PyInterpreterState, next);
#if PY_MINOR_VERSION >= 11
  FIELD(interpreter_threads, PyInterpreterState, threads.head);
#else
  FIELD(interpreter_threads, PyInterpreterState, tstate_head);
#endif
#if PY_MINOR_VERSION >= 12
  FIELD(interpreter_modules, PyInterpreterState, imports.modules);
#else
  FIELD(interpreter_modules, PyInterpreterState, modules);
  FIELD(runtime_gil, _PyRuntimeState, ceval.gil);
#endif
#ifndef Py_GIL_DISABLED
#if PY_MINOR_VERSION >= 12
  FIELD(interpreter_gil, PyInterpreterState, ceval.gil);
#endif
  FIELD(interpreter_collecting, PyInterpreterState, gc.collecting);
#endif
  VALUE(gil_size, sizeof(struct _gil_runtime_state));
  FIELD(gil_holder, struct _gil_runtime_state, last_holder);
  FIELD(gil_locked, struct _gil_runtime_state, locked);
#if PY_MINOR_VERSION >= 13
  FIELD(published_interpreters, _Py_DebugOffsets, runtime_state.interpreters_head);
  FIELD(published_next, _Py_DebugOffsets, interpreter_state.next);
  FIELD(published_threads, _Py_DebugOffsets, interpreter_state.threads_head);
  FIELD(published_modules, _Py_DebugOffsets, interpreter_state.imports_modules);
  FIELD(published_gil, _Py_DebugOffsets, interpreter_state.ceval_gil);
  FIELD(published_gc, _Py_DebugOffsets, interpreter_state.gc);
  FIELD(published_collecting, _Py_DebugOffsets, gc.collecting);
  FIELD(published_thread_id, _Py_DebugOffsets, thread_state.thread_id);
  FIELD(published_frame, _Py_DebugOffsets, thread_state.current_frame);
#endif
}

static void PrintThread(void) {
  FIELD(thread_next, PyThreadState, next);
  FIELD(thread_interpreter, PyThreadState, interp);
  FIELD(thread_id, PyThreadState, thread_id);
#if PY_MINOR_VERSION >= 13
  FIELD(thread_frame, PyThreadState, current_frame);
#elif PY_MINOR_VERSION >= 11
  FIELD(thread_frame, PyThreadState, cframe);
  FIELD(cframe_frame, _PyCFrame, current_frame);
  FIELD(cframe_previous, _PyCFrame, previous);
#else
  FIELD(thread_frame, PyThreadState, frame);
#endif
#if PY_MINOR_VERSION >= 12
  FIELD(thread_exception, PyThreadState, current_exception);
#else
  FIELD(thread_exception_type, PyThreadState, curexc_type);
#endif
}

static void PrintFrame(void) {
#if PY_MINOR_VERSION >= 13
  FIELD(frame_code, _PyInterpreterFrame, f_executable);
  FIELD(frame_instruction, _PyInterpreterFrame, instr_ptr);
#elif PY_MINOR_VERSION >= 11
  FIELD(frame_code, _PyInterpreterFrame, f_code);
  FIELD(frame_instruction, _PyInterpreterFrame, prev_instr);
#else
  FIELD(frame_code, PyFrameObject, f_code);
  FIELD(frame_instruction, PyFrameObject, f_lasti);
  FIELD(frame_previous, PyFrameObject, f_back);
  FIELD(frame_globals, PyFrameObject, f_globals);
  FIELD(frame_blocks, PyFrameObject, f_iblock);
#endif
#if PY_MINOR_VERSION >= 11
  FIELD(frame_previous, _PyInterpreterFrame, previous);
#endif
#if PY_MINOR_VERSION >= 12
  FIELD(frame_owner, _PyInterpreterFrame, owner);
#elif PY_MINOR_VERSION == 11
  FIELD(frame_is_entry, _PyInterpreterFrame, is_entry);
#endif
}

// What leads from a frame to the counters and the callees of its loops.
static void PrintVariables(void) {
#if PY_MINOR_VERSION >= 11
  FIELD(frame_locals, _PyInterpreterFrame, localsplus);
  FIELD(frame_namespace, _PyInterpreterFrame, f_globals);
  FIELD(code_slot_count, PyCodeObject, co_nlocalsplus);
  FIELD(code_local_names, PyCodeObject, co_localsplusnames);
  FIELD(generator_frame, PyGenObject, gi_iframe);
#else
  FIELD(frame_locals, PyFrameObject, f_localsplus);
  FIELD(frame_namespace, PyFrameObject, f_globals);
  FIELD(frame_value_stack, PyFrameObject, f_valuestack);
  FIELD(code_local_names, PyCodeObject, co_varnames);
  FIELD(generator_frame, PyGenObject, gi_frame);
#endif
  FIELD(code_names, PyCodeObject, co_names);
  FIELD(function_globals, PyFunctionObject, func_globals);
  FIELD(type_basic_size, PyTypeObject, tp_basicsize);
  FIELD(type_next, PyTypeObject, tp_iternext);
  FIELD(type_shared_keys, PyHeapTypeObject, ht_cached_keys);
}

static void PrintCode(void) {
  FIELD(code_name, PyCodeObject, co_name);
  FIELD(code_file, PyCodeObject, co_filename);
  FIELD(code_first_line, PyCodeObject, co_firstlineno);
  FIELD(code_flags, PyCodeObject, co_flags);
  FIELD(code_constants, PyCodeObject, co_consts);
#if PY_MINOR_VERSION >= 10
  FIELD(code_lines, PyCodeObject, co_linetable);
#else
  FIELD(code_lines, PyCodeObject, co_lnotab);
#endif
#if PY_MINOR_VERSION >= 11
  FIELD(code_qualified_name, PyCodeObject, co_qualname);
  FIELD(code_handlers, PyCodeObject, co_exceptiontable);
  FIELD(code_bytecode, PyCodeObject, co_code_adaptive);
#else
  FIELD(code_bytecode, PyCodeObject, co_code);
#endif
#if PY_MINOR_VERSION >= 14 && defined(Py_GIL_DISABLED)
  FIELD(code_copies, PyCodeObject, co_tlbc);
#endif
}

static void PrintObjects(void) {
  FIELD(object_type, PyObject, ob_type);
  FIELD(object_size, PyVarObject, ob_size);
  FIELD(text_hash, PyASCIIObject, hash);
  FIELD(text_state, PyASCIIObject, state);
  PyASCIIObject text;
  memset(&text, 0, sizeof text);
  text.state.kind = 1;
  unsigned state = 0;
  memcpy(&state, &text.state, sizeof state);
  VALUE(text_kind_bit, __builtin_ctz(state));
  VALUE(text_ascii, sizeof(PyASCIIObject));
  VALUE(text_compact, sizeof(PyCompactUnicodeObject));
  FIELD(bytes_data, PyBytesObject, ob_sval);
  FIELD(tuple_items, PyTupleObject, ob_item);
  FIELD(type_name, PyTypeObject, tp_name);
  FIELD(type_call, PyTypeObject, tp_call);
  FIELD(type_flags, PyTypeObject, tp_flags);
  FIELD(type_dict_offset, PyTypeObject, tp_dictoffset);
  FIELD(function_code, PyFunctionObject, func_code);
  FIELD(function_closure, PyFunctionObject, func_closure);
  FIELD(function_qualified_name, PyFunctionObject, func_qualname);
  FIELD(dict_keys, PyDictObject, ma_keys);
  FIELD(dict_values, PyDictObject, ma_values);
#if PY_MINOR_VERSION >= 11  // Older versions keep this struct out of their headers.
  FIELD(keys_count, PyDictKeysObject, dk_nentries);
#endif
}

int main(void) {
  PrintRuntime();
  PrintThread();
  PrintFrame();
  PrintVariables();
  PrintCode();
  PrintObjects();
  return 0;
}
