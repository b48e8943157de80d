#include "jobs/worker/lease.h"

#include <algorithm>

namespace fusewright {

Lease::Lease(ApiClient& heartbeats, const std::string& job, Json attempt, Seconds duration)
    : path_("/jobs/" + job),
      attempt_(std::move(attempt)),
      // Each second at least, since that is also how a worker hears of a cancellation.
      thread_([this, &heartbeats, duration](const std::stop_token& stop) {
        heartbeats.keep_trying = [](Seconds) { return false; };
        heartbeats.silence_limit = std::max(duration / 3, Seconds(5));
        beat(stop, heartbeats, std::min(duration / 5, Seconds(1)));
      }) {}

void Lease::add_event(Json event) {
  const std::lock_guard lock(mutex_);
  unsent_.push_back(std::move(event));
  changed_.notify_all();
}

void Lease::send_heartbeat(ApiClient& client) {
  constexpr size_t kBatchBytes = 1 << 20;
  const std::lock_guard sending(sending_);
  Json events = Json::array();
  {
    const std::lock_guard lock(mutex_);
    for (size_t bytes = 0; events.size() < std::min<size_t>(unsent_.size(), 1000) && bytes < kBatchBytes;) {
      bytes += dump_json(events.emplace_back(unsent_[events.size()])).size();
    }
  }
  Json request = attempt_;
  request.update({{"first_event", sent_}, {"events", events}});
  client.call("POST", path_ + "/heartbeat", request);
  sent_ += events.size();
  const std::lock_guard lock(mutex_);
  unsent_.erase(unsent_.begin(), unsent_.begin() + events.size());
}

void Lease::beat(const std::stop_token& stop, ApiClient& client, Seconds interval) {
  for (bool failed = false; !lost_;) {
    {
      std::unique_lock lock(mutex_);
      changed_.wait_for(lock, stop, interval, [&] { return !failed && !unsent_.empty(); });
    }
    if (stop.stop_requested()) return;
    try {
      send_heartbeat(client);
      failed = false;
    } catch (const Error& error) {
      const auto* refusal = dynamic_cast<const HttpError*>(&error);
      lost_ = refusal != nullptr && (refusal->status() == 409 || refusal->status() == 401);
      failed = true;
    }
  }
}

void Lease::finish(ApiClient& client, const Json& result) {
  const auto send_result = [&](const Json& chosen) {
    Json request = attempt_;
    request["result"] = chosen;
    client.call("POST", path_ + "/finish", request);
  };
  const auto has_unsent = [&] {
    const std::lock_guard lock(mutex_);
    return !unsent_.empty();
  };
  try {
    while (has_unsent()) send_heartbeat(client);
    send_result(result);
  } catch (const HttpError& error) {
    if (error.status() == 409) throw;
    send_result(error_result(environment_error("the job's result was refused: {}", error.what())));
  }
}

}  // namespace fusewright
