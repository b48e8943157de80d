#include "server/assistant.h"

#include <algorithm>

#include "assist/challenge/briefing.h"
#include "base/text.h"
#include "commands/definitions.h"
#include "jobs/fields.h"
#include "judge/read/test_cases.h"
#include "support/crypto.h"
#include "support/encoding.h"
#include "support/scratch.h"

namespace fusewright {
namespace {

constexpr size_t kMaxWishBytes = 8192;
constexpr int kRecordVersion = 1;

constexpr const char* kDraftingRules = R"(You turn a description of a tensor operator into a definition.
Answer with one JSON object in one fenced code block, like this:

```json
{"name": "masked_scale", "kind": "elementwise", "description": "Scales each column, and zeroes masked rows.",
 "reference": "def masked_scale(x, weight, keep):\n    return x * weight * keep[:, None]",
 "inputs": [{"name": "x", "shape": ["rows", "hidden"]}, {"name": "weight", "shape": ["hidden"]},
            {"name": "keep", "shape": ["rows"], "dtype": "int64", "low": 0, "high": 2}],
 "scenarios": {"sizes": [{"rows": 64, "hidden": 512}], "dtypes": ["float32"]}}
```

The reference is one plain PyTorch function of the inputs, in order; torch, F and math are imported. It may not
branch or loop on a tensor's values. An input with no dtype takes the scenario's. Choose small sizes unless told.)";

// A faulty draft gets one more try. What is still wrong then is marked on the form.
Json drafted_definition(LanguageModel& model, const std::string& wish) {
  ChatRequest request{.system = kDraftingRules, .messages = {{.text = wish}}};
  for (bool is_last = false;; is_last = true) {
    const ChatReply reply = model.complete(request);
    const std::string text =
        proposed_source(reply.message.text, Challenge::Form::kModelNew).value_or(reply.message.text);
    check_json_depth(text, "the language model's answer");
    Json document = Json::parse(text, nullptr, /*allow_exceptions=*/false);
    std::vector<FieldFault> faults;
    if (document.is_object()) {
      document["definition_version"] = kDefinitionVersion;
      check_definition(document, faults);
      if (faults.empty() || (is_last && document["reference"].is_string())) return document;
    }
    if (is_last)
      throw environment_error("the language model gave no definition. It said: {}",
                              shortened(reply.message.text, 400));
    request.messages.push_back(reply.message);
    request.messages.push_back({.text = faults.empty() ? "That is not one JSON object. Answer again."
                                                       : "Mend these, and answer again:\n" +
                                                             join(faults, "\n", [](const FieldFault& fault) {
                                                               return fault.field + ": " + fault.message;
                                                             })});
  }
}

JobFile file_named(const std::vector<JobFile>& files, const JobSpec& job, const char* option) {
  const auto found = std::ranges::find(
      files, path_in_tree(job.folder, field<std::string>(job.options, option)), &JobFile::path);
  if (found == files.end()) throw input_error("the job has no file for its '{}'", option);
  return *found;
}

// One challenge, from its job's end to its last round.
class ChallengeOfJob {
 public:
  ChallengeOfJob(const Json& job, JobQueue& queue, const FileStore& files)
      : id_(job["id"]),
        owner_(job["owner"]),
        spec_(JobSpec::from_json(job["spec"])),
        queue_(queue),
        files_(files) {
    const bool is_generated = spec_.command == "generate";
    if (is_generated ? !is_definition_file(field<std::string>(spec_.options, "model"))
                     : spec_.command != "evaluate definition")
      throw input_error("only the job of a definition can be challenged");
    Json document = read_handwritten_json(
        files.path_of(file_named(spec_.files, spec_, is_generated ? "model" : "definition").sha256));
    document_ = with_backend(std::move(document), field<std::string>(spec_.options, "backend", "auto"));
    definition_ = definition_from(document_, "the definition");
  }

  // Throws Stopped. `is_cancelled` is asked while a job is awaited, and cancels a proposal's job.
  void run(LanguageModel& model, const std::function<void(const Json&)>& save,
           const std::function<bool()>& is_cancelled, const std::stop_token& stop) {
    const auto result_of = [&](const std::string& id) {
      for (int64_t seen = 0;;) {
        if (id != id_ && is_cancelled()) queue_.cancel(id);
        if (stop.stop_requested() || is_cancelled()) throw Stopped();
        const EventPage page = queue_.events(id, seen, Seconds(1));
        if (page.ended) return queue_.find(id).value()["result"];
        seen += std::ssize(page.events);
      }
    };
    const Json start = result_of(id_);
    if (!start.is_object() || start["passed"] == false)
      throw input_error("the job left no right kernel to beat");
    const JobFile kernel = spec_.command == "generate"
                               ? file_named(files_from_json(start["outputs"]), spec_, "output")
                               : file_named(spec_.files, spec_, "impl");
    const ScratchFolder scratch;
    Challenge challenge{.kernel = scratch / "best.py",
                        .rounds = definition_.max_iterations,
                        .keep = [](const std::string&) {},
                        .save = save};
    definition_subject(definition_, scratch.path(), challenge);
    challenge.kernel_text = without_support_code(read_file(files_.path_of(kernel.sha256)));
    challenge.judge = [&](const Path& proposal) {
      if (proposal == challenge.kernel) return verdict_in(start, id_);
      const std::string id = submit(proposal);
      return verdict_in(result_of(id), id);
    };
    Progress silent;
    run_challenge(challenge, model, silent, stop);
  }

 private:
  static Report verdict_in(const Json& result, const std::string& job) {
    if (!result.is_object()) throw input_error("its job was cancelled");
    if (result.contains("error")) throw_result_error(result["error"]);
    Json evaluation = object_field(object_field(result, "report"), "evaluation");
    evaluation["job"] = job;
    return {evaluation, field<std::string>(result, "text", ""), field<bool>(result, "passed")};
  }

  std::string submit(const Path& proposal) {
    const auto stored = [&](const std::string& path, const std::string& text) {
      return JobFile{path, files_.add([&](const ByteSink& sink) { sink(text); }), std::ssize(text)};
    };
    JobSpec job{.command = "evaluate definition",
                .files = {stored(definition_.name + ".json", dump_json(document_, 2)),
                          stored(proposal.filename(), read_file(proposal))},
                .needs = spec_.needs};
    job.options = {{"definition", job.files[0].path}, {"impl", job.files[1].path}, {"benchmark", true}};
    std::string id = random_hex(kJobIdDigits);
    queue_.submit(id, owner_, job);
    return id;
  }

  std::string id_, owner_;
  JobSpec spec_;
  JobQueue& queue_;
  const FileStore& files_;
  Json document_;
  Definition definition_;
};

// Sources and reports stay with the rounds' own jobs.
Json rounds_in_short(const Json& record) {
  Json rounds = Json::array();
  for (const Json& round : record["rounds"]) {
    rounds.push_back({{"round", round["round"]},
                      {"outcome", round["outcome"]},
                      {"message", round["message"]},
                      {"standing", round["standing"]},
                      {"job", round["evaluation"].is_object() ? round["evaluation"]["job"] : Json()}});
  }
  return rounds;
}

}  // namespace

Assistant::Assistant(std::optional<ModelSettings> model, JobQueue& queue, const FileStore& files, Path folder)
    : model_(std::move(model)), queue_(queue), files_(files), folder_(std::move(folder)) {}

std::optional<std::string> Assistant::model_name() const {
  return model_ ? std::optional(model_->name()) : std::nullopt;
}

const ModelSettings& Assistant::model() const {
  if (!model_) throw HttpError(409, "this needs a language model, and the router was started with none");
  return *model_;
}

Json Assistant::record_of(const std::string& job) const {
  const Path file = file_of(job, ".json");
  if (!std::filesystem::exists(file)) return {{"state", "none"}};
  // The lock comes first, since a challenge writes its last record and then lets go.
  const bool is_held = !lock_file(file_of(job, ".lock"), /*wait=*/false);
  Json record = parse_json(read_file(file), "the challenge's record");
  if (record["state"] == "running" && !is_held) record["state"] = "interrupted";
  return record;
}

void Assistant::forget_expired() const {
  for (const auto& entry : std::filesystem::directory_iterator(folder_)) {
    const std::string job = entry.path().stem();
    if (is_hex(job, kJobIdDigits) && queue_.database().run("SELECT 1 FROM jobs WHERE id = $1", {job}).empty())
      std::filesystem::remove(entry);
  }
}

void Assistant::start(const Json& job) {
  const std::string id = job["id"];
  LanguageModel language_model(model());
  ChallengeOfJob challenge(job, queue_, files_);
  running_.remove_if([](const Running& one) { return one.has_ended.load(); });
  if (running_.size() >= kMostChallenges)
    throw HttpError(
        429, fmt::format("the language model has {} challenges in hand; try again soon", kMostChallenges));
  create_private_folder(folder_);
  forget_expired();
  Descriptor lock = lock_file(file_of(id, ".lock"), /*wait=*/false);
  if (!lock) return;
  std::filesystem::remove(file_of(id, ".stop"));
  Json record = {{"record_version", kRecordVersion}, {"state", "running"},    {"model", model().name()},
                 {"rounds", Json::array()},          {"kept_round", nullptr}, {"stopped", nullptr}};
  write_file(file_of(id, ".json"), dump_json(record));

  Running& running = running_.emplace_back();
  running.job = id;
  running.thread =
      std::jthread([=, this, &running, lock = std::move(lock)](const std::stop_token& stop) mutable {
        const auto save = [&](const Json& whole) {
          record.update({{"rounds", rounds_in_short(whole)},
                         {"kept_round", whole["kept_round"]},
                         {"stopped", whole["stopped"]}});
          write_file(file_of(id, ".json"), dump_json(record));
        };
        const auto is_cancelled = [&] { return std::filesystem::exists(file_of(id, ".stop")); };
        try {
          try {
            challenge.run(language_model, save, is_cancelled, stop);
          } catch (const std::exception& error) {
            record["stopped"] = error.what();
          } catch (const Stopped&) {
            if (!is_cancelled()) throw;
          }
          record["state"] = "ended";
          write_file(file_of(id, ".json"), dump_json(record));
        } catch (...) {  // NOLINT(bugprone-empty-catch): the router is stopping, or its disk is full. Both
                         // read as "interrupted".
        }
        lock = Descriptor();
        running.has_ended = true;
      });
}

void Assistant::add_routes(Api& api) {
  api.routes.push_back({"POST", "/api/v1/definitions/draft", Access::kUser, [this](Exchange& exchange) {
                          const auto wish = field<std::string>(exchange.read_json(), "text");
                          if (trim(wish).empty() || wish.size() > kMaxWishBytes)
                            throw input_error("the description must have 1 to {} bytes", kMaxWishBytes);
                          LanguageModel language_model(model());
                          exchange.reply_json({{"definition", drafted_definition(language_model, wish)}});
                        }});
  for (const std::string method : {"GET", "POST", "DELETE"}) {
    api.routes.push_back(
        {method, "/api/v1/jobs/{id}/challenge", Access::kUser, [this, method](Exchange& exchange) {
           const Json job = own_job(queue_, exchange);
           std::unique_lock lock(mutex_);
           if (method == "POST") start(job);
           if (method == "DELETE" && record_of(exchange.id)["state"] == "running") {
             write_file(file_of(exchange.id, ".stop"), "");
             for (Running& one : running_) {
               if (one.job == exchange.id) one.thread.request_stop();
             }
           }
           const Json record = record_of(exchange.id);
           lock.unlock();
           exchange.reply_json(record, method == "POST" ? 202 : 200);
         }});
  }
}

}  // namespace fusewright
