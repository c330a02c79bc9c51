// A small training loop for the demo: it fits a linear model to made-up data until it is stopped.
// Every 16th batch comes from slow storage, and every 50th is corrupt.
#include <chrono>
#include <cstdio>
#include <numeric>
#include <random>
#include <stdexcept>
#include <thread>
#include <vector>

namespace {

constexpr size_t kFeatures = 512;
constexpr size_t kRows = 2048;
using Vector = std::vector<float>;

struct Batch {
  std::vector<Vector> rows;
  Vector labels;
};

}  // namespace

[[gnu::noinline]] void fetch_cold_shard() {
  std::this_thread::sleep_for(std::chrono::milliseconds(90));
}

[[gnu::noinline]] Batch load_batch(int index) {
  static std::minstd_rand random;
  if (index % 16 == 15) fetch_cold_shard();
  Batch batch{std::vector<Vector>(kRows, Vector(kFeatures)), {}};
  for (Vector& row : batch.rows) {
    for (float& value : row) value = static_cast<float>(random() % 200) / 100 - 1;
    batch.labels.push_back(3 * row[0] - row[1]);
  }
  if (index % 50 == 49) throw std::runtime_error("corrupt batch");
  return batch;
}

[[gnu::noinline]] Vector forward(const Vector& weights, const Batch& batch) {
  Vector errors;
  for (size_t i = 0; i < kRows; ++i) {
    errors.push_back(std::inner_product(weights.begin(), weights.end(), batch.rows[i].begin(),
                                        -batch.labels[i]));
  }
  return errors;
}

[[gnu::noinline]] void backward(Vector& weights, const Batch& batch, const Vector& errors) {
  for (size_t j = 0; j < kFeatures; ++j) {
    for (size_t i = 0; i < kRows; ++i) weights[j] -= errors[i] * batch.rows[i][j] / kRows;
  }
}

[[gnu::noinline]] void train_step(Vector& weights, int index) {
  const Batch batch = load_batch(index);
  backward(weights, batch, forward(weights, batch));
}

int main() {
  Vector weights(kFeatures);
  for (int index = 0;; index = (index + 1) % 400) {
    try {
      train_step(weights, index);
    } catch (const std::runtime_error& error) {
      std::printf("step %d: %s\n", index, error.what());
    }
  }
}
