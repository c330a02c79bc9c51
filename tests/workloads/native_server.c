// Answers each connection after 6 ms of work. Every tenth request misses a cache.
#include <netinet/in.h>
#include <stdio.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

__attribute__((noinline)) void fetch_from_store(void) {
  usleep(200000);
  __asm__ volatile("");
}

__attribute__((noinline)) void answer(int client, int request) {
  static const char kAnswer[] = "HTTP/1.0 200 OK\r\nContent-Length: 2\r\n\r\nok";
  char question[1024];
  if (read(client, question, sizeof question) <= 0) return;
  if (request % 10 == 0) fetch_from_store();
  for (const clock_t end = clock() + 6 * CLOCKS_PER_SEC / 1000; clock() < end;) continue;
  if (write(client, kAnswer, sizeof kAnswer - 1) < 0) perror("write");
}

int main(void) {
  struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof address;
  const int door = socket(AF_INET, SOCK_STREAM, 0);
  if (bind(door, (struct sockaddr*)&address, size) != 0 || listen(door, 16) != 0) return 1;
  getsockname(door, (struct sockaddr*)&address, &size);
  printf("port %d\n", ntohs(address.sin_port));
  fflush(stdout);
  for (int request = 0;; ++request) {
    const int client = accept(door, NULL, NULL);
    answer(client, request);
    close(client);
  }
}
