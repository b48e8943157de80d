#include "mcp/server.h"

#include <unistd.h>

#include <algorithm>
#include <list>
#include <mutex>
#include <thread>

#include "assist/tools/command_tools.h"
#include "assist/tools/signal_stop.h"
#include "base/text.h"
#include "base/version.h"
#include "jobs/client/targets.h"
#include "jobs/fields.h"
#include "jobs/file_io.h"
#include "jobs/job.h"
#include "support/encoding.h"

namespace fusewright {
namespace {

// The first four open with `initialize`. In the last, each request names the version.
constexpr std::array<std::string_view, 5> kProtocolVersions = {"2024-11-05", "2025-03-26", "2025-06-18",
                                                               "2025-11-25", "2026-07-28"};
constexpr const char* kVersionKey = "io.modelcontextprotocol/protocolVersion";
constexpr size_t kMaxRequestBytes = 16 << 20;
constexpr size_t kMostCallsAtOnce = 32;

enum RpcCode {
  kParseError = -32700,
  kInvalidRequest = -32600,
  kNoSuchMethod = -32601,
  kInvalidParams = -32602,
  kInternalError = -32603,
  kUnsupportedVersion = -32022,
};

struct RpcFailure {
  RpcCode code;
  std::string message;
  Json data;
};

struct RpcRequest {
  Json id;
  Json progress_token;
  bool is_stateless = false;
};

Json server_info() { return {{"name", "fusewright"}, {"version", version()}}; }

class RpcOutput {
 public:
  explicit RpcOutput(ModelSettings secrets) : secrets_(std::move(secrets)) {}

  void send(Json message) {
    message["jsonrpc"] = "2.0";
    const std::lock_guard lock(mutex_);
    try {
      write_all(STDOUT_FILENO, secrets_.without_key(dump_json(message)) + "\n", "standard output");
    } catch (const Error&) {
      return;  // The client has gone, and the end of its input will say so.
    }
  }

  void answer(const RpcRequest& request, Json result) {
    if (request.is_stateless)
      result.update(
          {{"resultType", "complete"}, {"_meta", {{"io.modelcontextprotocol/serverInfo", server_info()}}}});
    send({{"id", request.id}, {"result", result}});
  }

  void refuse(const Json& id, const RpcFailure& failure) {
    Json error = {{"code", failure.code}, {"message", failure.message}};
    if (!failure.data.is_null()) error["data"] = failure.data;
    send({{"id", id}, {"error", error}});
  }

  const std::string& key() const { return secrets_.key; }

 private:
  ModelSettings secrets_;
  std::mutex mutex_;
};

// The number must rise with each notification, and no total is known, so it just counts them.
class RpcProgress : public Progress {
 public:
  RpcProgress(RpcOutput& output, const Json& token) : output_(output), token_(token) {}

  void stage(std::string_view title) override { note(title_ = title); }
  void advance(int64_t done, int64_t total) override { note(fmt::format("{} ({}/{})", title_, done, total)); }
  void note(std::string_view message) override {
    if (token_.is_null()) return;
    output_.send({{"method", "notifications/progress"},
                  {"params", {{"progressToken", token_}, {"progress", ++count_}, {"message", message}}}});
  }

 private:
  RpcOutput& output_;
  const Json& token_;
  std::string title_;
  int64_t count_ = 0;
};

// Two commands that time kernels on this machine would spoil each other's figures.
class HardwareTurn {
 public:
  HardwareTurn(Progress& progress, const std::stop_token& stop) {
    if (taken_.try_lock()) return;
    progress.stage("Waiting for an earlier call to finish with this machine");
    while (!taken_.try_lock_for(std::chrono::milliseconds(50))) {
      if (stop.stop_requested()) throw Stopped{};
    }
  }
  ~HardwareTurn() { taken_.unlock(); }
  HardwareTurn(const HardwareTurn&) = delete;
  HardwareTurn& operator=(const HardwareTurn&) = delete;

 private:
  static inline std::timed_mutex taken_;
};

bool uses_this_machine(const Command& tool, const Arguments& arguments) {
  return runs_on_a_target(tool) && !arguments.flag("detach") &&
         find_target(arguments.has("target") ? std::optional(arguments.text("target")) : std::nullopt)
             .is_local();
}

Json tool_result(const Report& report, bool is_error) {
  return {{"content", {{{"type", "text"}, {"text", report.text}}}},
          {"structuredContent", report.data},
          {"isError", is_error}};
}

class McpServer {
 public:
  explicit McpServer(const std::vector<Command>& tools)
      : tools_(tools), output_(ModelSettings::find().value_or(ModelSettings())) {}

  ~McpServer() {
    for (RunningCall& call : calls_) call.thread.request_stop();
  }

  void serve(const std::stop_token& stop) {
    std::string line;
    char block[1 << 16];
    while (const size_t count = read_input(block, sizeof block, stop)) {
      for (const char byte : std::string_view(block, count)) {
        if (byte != '\n' && line.size() <= kMaxRequestBytes) line += byte;
        if (byte != '\n') continue;
        if (!trim(line).empty()) receive(line);
        line.clear();
      }
    }
  }

 private:
  struct RunningCall {
    Json id;
    std::atomic<bool> has_ended = false;
    std::jthread thread;
  };

  void receive(const std::string& line) {
    RpcRequest request;
    RpcCode code = kParseError;
    try {
      if (line.size() > kMaxRequestBytes) throw input_error("a message may have 16 MiB");
      const Json message = parse_message(line, "the message");
      code = kInvalidRequest;
      if (message.contains("result") || message.contains("error")) return;
      const Json id = message.is_object() ? message.value("id", Json()) : Json();
      if (id.is_string() || id.is_number()) request.id = id;
      const auto method = field<std::string>(message, "method");
      if (!message.contains("id")) return take_notice(method, message.value("params", Json()));
      if (request.id.is_null()) throw input_error("an id must be a string or a number");
      code = kInvalidParams;
      dispatch(method, object_field(message, "params"), request);
    } catch (const RpcFailure& failure) {
      output_.refuse(request.id, failure);
    } catch (const Error& error) {
      output_.refuse(request.id, {code, error.what()});
    }
  }

  void take_notice(const std::string& method, const Json& params) {
    if (method != "notifications/cancelled" || !params.contains("requestId")) return;
    for (RunningCall& call : calls_) {
      if (call.id == params["requestId"]) call.thread.request_stop();
    }
  }

  void dispatch(const std::string& method, const Json& params, RpcRequest& request) {
    const Json& meta = object_field(params, "_meta");
    request.progress_token = meta.value("progressToken", Json());
    request.is_stateless = meta.contains(kVersionKey);
    if (request.is_stateless && field<std::string>(meta, kVersionKey) != kProtocolVersions.back()) {
      throw RpcFailure{kUnsupportedVersion,
                       "unsupported protocol version",
                       {{"supported", kProtocolVersions}, {"requested", meta[kVersionKey]}}};
    }
    if (method == "tools/call") return start_call(params, request);
    Json result = Json::object();
    if (method == "initialize" || method == "server/discover") {
      result = introduction(method, params);
    } else if (method == "tools/list") {
      result["tools"] = listed_tools();
    } else if (method != "ping") {
      throw RpcFailure{kNoSuchMethod, fmt::format("there is no method '{}'", shortened(method, 100))};
    }
    if (request.is_stateless) result.update({{"cacheScope", "private"}, {"ttlMs", 0}});
    output_.answer(request, result);
  }

  static Json introduction(const std::string& method, const Json& params) {
    Json result = {
        {"capabilities", {{"tools", Json::object()}}},
        {"instructions",
         fmt::format("Fusewright compiles PyTorch models into fast kernels, and judges and profiles "
                     "anyone's kernels. Relative paths count from {}.",
                     std::filesystem::current_path().string())}};
    if (method == "server/discover") {
      result["supportedVersions"] = kProtocolVersions;
      return result;
    }
    const auto* newest = kProtocolVersions.end() - 2;
    result["protocolVersion"] =
        *std::find(kProtocolVersions.begin(), newest, field<std::string>(params, "protocolVersion"));
    result["serverInfo"] = server_info();
    return result;
  }

  Json listed_tools() const {
    Json listed = Json::array();
    for (const Command& tool : tools_) {
      listed.push_back({{"name", tool.name},
                        {"description", tool_description(tool)},
                        {"inputSchema", argument_schema(tool)},
                        {"annotations", {{"readOnlyHint", only_looks(tool)}}}});
    }
    return listed;
  }

  void start_call(const Json& params, const RpcRequest& request) {
    const Command& tool = command_named(tools_, field<std::string>(params, "name"));
    const Json& given = object_field(params, "arguments");
    calls_.remove_if([](const RunningCall& call) { return call.has_ended.load(); });
    if (calls_.size() >= kMostCallsAtOnce)
      throw RpcFailure{kInternalError, fmt::format("{} calls are running, which is the most", calls_.size())};
    RunningCall& call = calls_.emplace_back();
    call.id = request.id;
    call.thread = std::jthread([this, &tool, &call, given, request](const std::stop_token& stop) {
      const Json result = result_of(tool, given, request, stop);
      if (!stop.stop_requested()) output_.answer(request, result);
      call.has_ended = true;
    });
  }

  // A verdict of no is an answer, and not an error. Null if it was cancelled.
  Json result_of(const Command& tool, const Json& given, const RpcRequest& request,
                 const std::stop_token& stop) {
    try {
      const Arguments arguments = resolve_arguments(tool, given);
      RpcProgress progress(output_, request.progress_token);
      std::optional<HardwareTurn> turn;
      if (uses_this_machine(tool, arguments)) turn.emplace(progress, stop);
      return tool_result(run_tool(tool, arguments, output_.key(), progress, stop), false);
    } catch (const Stopped&) {
      return nullptr;
    } catch (const std::exception& error) {
      return tool_result({{{"schema_version", 1}, {"error", error_result(error)["error"]}}, error.what()},
                         true);
    }
  }

  const std::vector<Command>& tools_;
  RpcOutput output_;
  std::list<RunningCall> calls_;
};

}  // namespace

Command mcp_command(const std::vector<Command>& table) {
  return {.name = "mcp",
          .summary = "Serve the commands to a coding agent, as Model Context Protocol tools over stdio",
          .example = "fusewright mcp",
          .run = [tools = tools_from(table)](const Arguments&, Progress&) {
            SignalStop signals;
            McpServer(tools).serve(signals.next_step());
            return Report{.data = {{"schema_version", 1}}};
          }};
}

}  // namespace fusewright
