#ifndef STEPSCOPE_DAEMON_MEMORY_ACCOUNT_H_
#define STEPSCOPE_DAEMON_MEMORY_ACCOUNT_H_

#include <cstdint>

namespace stepscope {

// The heap of one attachment: an arena of jemalloc's, so that what libraries allocate counts too.
class MemoryAccount {
 public:
  // While it lives, the thread that made it allocates from the account.
  class Scope {
   public:
    explicit Scope(const MemoryAccount& account);
    // From no account, for what may outlive the attachment.
    Scope();
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    unsigned previous_ = 0;
  };

  MemoryAccount();
  MemoryAccount(const MemoryAccount&) = delete;
  MemoryAccount& operator=(const MemoryAccount&) = delete;
  // Trims. What is still allocated stays valid.
  ~MemoryAccount();

  // Thread-safe.
  int64_t bytes() const;
  // What belongs to no account.
  static int64_t SharedBytes();
  // Gives all free pages back to the kernel, which an idle process would not do by itself.
  static void Trim();

 private:
  unsigned arena_ = 0;
};

}  // namespace stepscope

#endif  // STEPSCOPE_DAEMON_MEMORY_ACCOUNT_H_
