#pragma once

#include <map>
#include <string>

#include "base/json_fwd.h"
#include "jobs/file_io.h"
#include "support/http_reader.h"

namespace fusewright {

inline constexpr const char* kVersionHeader = "fusewright-version";
inline constexpr int64_t kMaxJsonBytes = 16 << 20;

enum class Role { kUser, kWorker, kAdmin };

// Whom a request's token belongs to.
struct Caller {
  std::string name;
  Role role = Role::kUser;
};

// One request and its response, as the serving side sees them.
class Exchange {
 public:
  Exchange(Stream& stream, HttpReader& reader, HttpHead request)
      : head(std::move(request)), stream_(stream), reader_(reader) {}

  HttpHead head;
  std::map<std::string, std::string> query;
  std::string id;  // What stood at the route's {...}.
  Caller caller;
  HttpHeaders reply_headers;  // Added to the response, whatever it is.

  std::string query_text(const std::string& key) const;
  int64_t query_integer(const std::string& key, int64_t fallback) const;

  void read_body(int64_t max_bytes, const ByteSink& sink);
  Json read_json();

  void reply(int status, const std::string& content_type, std::string_view body);
  void reply_json(const Json& object, int status = 200);  // Adds "schema_version".
  void reply_file(const Path& path);

  void begin_stream(const std::string& content_type);
  void send_piece(std::string_view piece);
  void end_stream();

  bool client_left() const { return stream_.peer_closed(); }
  int status() const { return status_; }  // 0 until a response has begun.
  bool can_keep_alive() const { return head.keep_alive && reader_.body_is_read(); }

 private:
  std::string begin_response(int status, HttpHeaders headers);

  Stream& stream_;
  HttpReader& reader_;
  int status_ = 0;
};

// Releases that differ only in their third number speak the same protocol. Negative if `a` is older.
int compare_releases(std::string_view a, std::string_view b);

}  // namespace fusewright
