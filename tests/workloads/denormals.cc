// A routine that denormal numbers slow down.
extern "C" void ScaleValues(double value) {
  volatile double input = value;
  volatile double output = 0;
  for (int i = 0; i < 1'000'000; ++i) output = input * 0.999;
  input = output;
}
