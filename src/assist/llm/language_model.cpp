#include "assist/llm/language_model.h"

#include <fcntl.h>
#include <sys/socket.h>

#include <algorithm>
#include <charconv>
#include <condition_variable>
#include <ctime>
#include <mutex>
#include <set>

#include "assist/llm/context.h"
#include "assist/llm/dialect.h"
#include "base/text.h"
#include "base/version.h"
#include "jobs/fields.h"
#include "support/crypto.h"
#include "support/encoding.h"

namespace fusewright {
namespace {

constexpr size_t kBytesPerToken = 3;  // Code takes about this few. A server's refusal corrects the guess.
// A reply is endless past any of these.
constexpr size_t kMostBytesPerToken = 32;
constexpr size_t kMostStreamBytes = size_t{64} << 20;
constexpr size_t kMostCalls = 64;
constexpr double kSilencesPerReply = 12;

// An attempt that gave no reply.
struct Setback {
  enum class Remedy { kNone, kRetry, kSendLess, kRenameLimit };

  Remedy remedy;
  std::string message;
  std::optional<double> wait_seconds;
};

using Remedy = Setback::Remedy;

// The header holds seconds or a date.
std::optional<double> retry_after(const std::string& header) {
  double seconds = 0;
  if (std::from_chars(header.data(), header.data() + header.size(), seconds).ec == std::errc() &&
      seconds >= 0)
    return seconds;
  std::tm date{};
  if (::strptime(header.c_str(), "%a, %d %b %Y %H:%M:%S GMT", &date) == nullptr) return std::nullopt;
  return std::max(0.0, std::difftime(::timegm(&date), std::time(nullptr)));
}

std::string server_words(const std::string& body) {
  try {
    const Json parsed = parse_message(body, "the error");
    const Json& error = parsed.contains("error") ? parsed["error"] : parsed;
    return error.is_string() ? error.get<std::string>() : field<std::string>(error, "message", body);
  } catch (const Error&) {
    return body;
  }
}

// No API has a code for this, so it is known by its words.
bool says_too_long(const std::string& words) {
  const std::string lower = to_lower(words);
  return std::ranges::any_of(
      std::array{"context length", "context size", "context window", "context limit", "prompt is too long"},
      [&](const char* phrase) { return lower.find(phrase) != std::string::npos; });
}

// Breaks off a read that another thread is blocked in.
class SocketBreaker {
 public:
  void watch(int socket) {
    const std::lock_guard lock(mutex_);
    socket_ = Descriptor(::fcntl(socket, F_DUPFD_CLOEXEC, 3));
    if (is_broken_) throw Stopped{};
  }

  void break_off() {
    const std::lock_guard lock(mutex_);
    is_broken_ = true;
    if (socket_) ::shutdown(socket_.get(), SHUT_RDWR);
  }

 private:
  std::mutex mutex_;
  Descriptor socket_;
  bool is_broken_ = false;
};

// One request and its streamed reply. Throws a Setback.
class ChatAttempt {
 public:
  ChatAttempt(const ModelSettings& settings, std::unique_ptr<ChatDialect> dialect,
              const ChatListener& listener)
      : settings_(settings), dialect_(std::move(dialect)), listener_(listener) {}

  ChatReply run(const ChatRequest& chat) {
    try {
      const HttpResponse response = send(chat);
      if (response.head.status >= 300) throw refusal(response);
      if (!saw_event_ && response.head.header("content-type").find("event-stream") == std::string::npos)
        throw Setback{Remedy::kNone, "did not answer with a stream of events. Check llm-url and llm-api."};
    } catch (const NetworkError& error) {
      if (!dialect_->is_complete) throw lost_connection(error);
    } catch (const HttpError& error) {
      throw Setback{Remedy::kRetry, fmt::format("sent a broken reply: {}", error.what())};
    }
    if (!dialect_->is_complete) throw Setback{Remedy::kRetry, "ended its reply in the middle"};
    return finished_reply();
  }

 private:
  HttpResponse send(const ChatRequest& chat) {
    HttpRequest request = dialect_->request(chat);
    request.method = "POST";
    request.target = settings_.url.path + request.target + settings_.query;
    request.body = settings_.without_key(request.body);
    request.headers.insert({{"Content-Type", "application/json"},
                            {"Accept", "text/event-stream"},
                            {"User-Agent", fmt::format("fusewright/{}", version())}});
    request.silence_limit = Seconds(settings_.silence_seconds);
    request.on_received = [this](std::string_view piece) { receive(piece); };
    SocketBreaker breaker;
    const std::stop_callback on_stop(listener_.stop, [&] { breaker.break_off(); });
    return HttpClient(settings_.url.authority(),
                      [&, connect = url_connector(settings_.url)] {
                        std::unique_ptr<Stream> stream = connect();
                        breaker.watch(stream->descriptor());
                        return stream;
                      })
        .send(request);
  }

  void receive(std::string_view piece) {
    if (listener_.stop.stop_requested()) throw Stopped{};
    events_.feed(piece, [this](const EventStreamParser::Event& event) { read_event(event.data); });
    const ChatMessage& message = dialect_->reply.message;
    size_t bytes = message.text.size() + dialect_->thought_bytes;
    for (const ToolCall& call : message.calls) bytes += call.arguments.size();
    stream_bytes_ += piece.size();
    if (bytes > 4096 + kMostBytesPerToken * settings_.reply_tokens || stream_bytes_ > kMostStreamBytes ||
        message.calls.size() > kMostCalls ||
        std::chrono::steady_clock::now() - start_ > Seconds(kSilencesPerReply * settings_.silence_seconds)) {
      throw Setback{Remedy::kNone,
                    "did not end its reply within the limits that llm-max-tokens and llm-timeout set"};
    }
    show_text(false);
  }

  void read_event(const std::string& data) {
    saw_event_ = true;
    if (data == "[DONE]") {
      dialect_->is_complete = true;
      return;
    }
    try {
      const Json event = parse_message(data, "an event");
      if (event.contains("error") && !event["error"].is_null()) {
        const std::string words = server_words(data);
        throw Setback{says_too_long(words) ? Remedy::kSendLess : Remedy::kRetry, "failed: " + quoted(words)};
      }
      dialect_->read_event(event);
    } catch (const std::exception&) {
      throw Setback{Remedy::kRetry, "sent a malformed event: " + quoted(data)};
    }
  }

  // What could be the start of the key is held back until the rest has come.
  void show_text(bool is_last) {
    const std::string_view fresh = std::string_view(dialect_->reply.message.text).substr(shown_);
    const std::string text = settings_.without_key(fresh);
    size_t held = is_last || !settings_.has_secret() ? 0 : std::min(text.size(), settings_.key.size() - 1);
    while (held > 0 && !text.ends_with(std::string_view(settings_.key).substr(0, held))) --held;
    shown_ += fresh.size() - held;
    if (listener_.on_text && text.size() > held) listener_.on_text(text.substr(0, text.size() - held));
  }

  ChatReply finished_reply() {
    show_text(true);
    ChatReply reply = std::move(dialect_->reply);
    reply.message.text = settings_.without_key(reply.message.text);
    std::set<std::string> ids;
    for (ToolCall& call : reply.message.calls) {
      if (call.id.empty() || !ids.insert(call.id).second) call.id = "call_" + random_hex(12);
      if (call.name.empty()) call.name = "unnamed";
      call.arguments = trim(call.arguments).empty() ? "{}" : settings_.without_key(call.arguments);
    }
    if (!trim(reply.message.text).empty() || !reply.message.calls.empty()) return reply;
    if (reply.cut_short)
      throw Setback{Remedy::kNone, "used all its tokens before it answered. Raise llm-max-tokens."};
    throw Setback{Remedy::kRetry, "sent an empty reply"};
  }

  Setback lost_connection(const NetworkError& error) const {
    if (error.timed_out() && stream_bytes_ == 0)
      return {Remedy::kRetry, "did not answer in time (see llm-timeout)"};
    return {Remedy::kRetry,
            fmt::format("{}: {}", stream_bytes_ > 0 ? "ended its reply in the middle" : "gave no answer",
                        error.what())};
  }

  Setback refusal(const HttpResponse& response) const {
    const int status = response.head.status;
    const std::string words = server_words(response.body);
    const std::string said = fmt::format("answered {}: {}", status, quoted(words));
    if (status == 401 || status == 403) {
      return {Remedy::kNone, fmt::format("{}\n{} {} or llm-key.", said,
                                         settings_.key.empty() ? "Give it a key in" : "Check the key in",
                                         kModelKeyVariable)};
    }
    if (status == 413 || (status != 429 && says_too_long(words))) return {Remedy::kSendLess, said};
    if (status == 408 || status == 409 || status == 429 || status >= 500)
      return {Remedy::kRetry, said, retry_after(response.head.header("retry-after"))};
    if (words.find("max_completion_tokens") != std::string::npos) return {Remedy::kRenameLimit, said};
    return {Remedy::kNone, said + "\nCheck llm-url, llm-model and llm-api."};
  }

  std::string quoted(std::string_view words) const {
    return printable(shortened(trim(settings_.without_key(words)), 400));
  }

  const ModelSettings& settings_;
  std::unique_ptr<ChatDialect> dialect_;
  const ChatListener& listener_;
  EventStreamParser events_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  size_t stream_bytes_ = 0;
  size_t shown_ = 0;
  bool saw_event_ = false;
};

void pause_for(double seconds, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop, Seconds(seconds), [] { return false; });
}

}  // namespace

LanguageModel::LanguageModel(ModelSettings settings)
    : settings_(std::move(settings)),
      room_bytes_(kBytesPerToken * (settings_.context_tokens - settings_.reply_tokens)) {}

ChatReply LanguageModel::complete(const ChatRequest& request, const ChatListener& listener) {
  const std::string server = "the language model at " + settings_.url.authority();
  size_t room = room_bytes_;
  for (int attempt = 1;; ++attempt) {
    if (listener.stop.stop_requested()) throw Stopped{};
    const ChatRequest sent = fitted_to(request, room);
    try {
      ChatReply reply = ChatAttempt(settings_,
                                    settings_.api == ModelSettings::Api::kAnthropic
                                        ? anthropic_dialect(settings_)
                                        : openai_dialect(settings_, limits_completion_tokens_),
                                    listener)
                            .run(sent);
      room_bytes_ = room;
      return reply;
    } catch (const Setback& setback) {
      if (listener.stop.stop_requested()) throw Stopped{};
      const std::string why = server + " " + setback.message;
      const double wait =
          setback.remedy == Remedy::kRetry ? setback.wait_seconds.value_or(0.25 * (1 << attempt)) : 0;
      if (setback.remedy == Remedy::kNone) throw environment_error("{}", why);
      if (wait > kLongestRetrySeconds)
        throw environment_error("{}\nIt asks for a wait of {:.0f} s. Try again then.", why, wait);
      if (setback.remedy == Remedy::kSendLess) {
        room = request_bytes(sent) * 3 / 5;
        if (attempt == kAttempts || request_bytes(fitted_to(request, room)) >= request_bytes(sent))
          throw environment_error("{}\nGive the server a larger context, and set llm-context to it.", why);
      }
      if (attempt == kAttempts) throw environment_error("{}\nGave up after {} attempts.", why, kAttempts);
      limits_completion_tokens_ |= setback.remedy == Remedy::kRenameLimit;
      if (listener.on_retry) listener.on_retry(fmt::format("Trying again in {:g} s, since {}", wait, why));
      pause_for(wait, listener.stop);
    }
  }
}

}  // namespace fusewright
