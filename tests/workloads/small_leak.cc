// Keeps small blocks in OpenSessions. They lie in pages that Rank's buffer has touched first.
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <string>
#include <vector>

std::map<int, std::string> sessions;

__attribute__((noinline)) int Rank() {
  std::vector<int> scores(100'000);
  std::generate(scores.begin(), scores.end(), rand);
  return *std::max_element(scores.begin(), scores.end());
}

__attribute__((noinline)) void OpenSessions(int step) {
  for (int i = 0; i < 1500; ++i) sessions[step * 1500 + i] = std::string(150, 'x');
}

int main() {
  for (int step = 0; step < 400 && Rank() >= 0; ++step) {
    OpenSessions(step);
    usleep(12'000);
  }
}
