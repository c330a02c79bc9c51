// Stands in for libcudart. Its functions take a kernel's length, in place of their real arguments.
void* cuGetExportTable(void);

static void (**table)(long);

__attribute__((noinline)) static int Enter(int function, long argument) {
  if (!table) table = cuGetExportTable();
  table[function](argument);
  return 0;
}

int cudaLaunchKernel(long kernel_ns) { return Enter(0, kernel_ns); }
int cudaMemcpyAsync(void) { return Enter(1, 0); }
int cudaStreamSynchronize(void) { return Enter(1, 0); }
