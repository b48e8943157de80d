#pragma once

#include <condition_variable>
#include <functional>
#include <list>
#include <mutex>
#include <string>
#include <vector>

#include "support/process.h"

namespace fusewright {

// Lets requests sleep until there is news. A waiter joins before it looks in the database, so that nothing
// falls between the look and the sleep.
class Wakeups {
 public:
  class Waiter {
   public:
    Waiter(Wakeups& wakeups, std::function<bool(const std::string& topic)> wants);
    ~Waiter();

    bool wait(Seconds limit);  // False if it ran out.

    // Says that a wake_one for `topic` has been acted on. On leaving, a waiter hands on any that were not.
    void settle(const std::string& topic);

   private:
    friend Wakeups;
    Wakeups& wakeups_;
    std::function<bool(const std::string&)> wants_;
    std::list<Waiter*>::iterator entry_;
    std::condition_variable changed_;
    bool woken_ = false;
    std::vector<std::string> owed_;
  };

  // One job needs one worker, and waking hundreds would send them all to the database.
  bool wake_one(const std::string& topic);  // False if nobody wants it.
  void wake_all(const std::string& topic);  // An empty topic is for everyone.

 private:
  std::mutex mutex_;
  std::list<Waiter*> waiters_;
};

}  // namespace fusewright
