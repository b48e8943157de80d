#include "commands/fleet/spread.h"

#include <algorithm>
#include <set>

#include "base/text.h"
#include "jobs/client/remote_job.h"
#include "jobs/fields.h"
#include "judge/suite/problem_list.h"

namespace fusewright {
namespace {

// Enough to keep a worker's cores compiling while its GPU times, and little to lose with a worker.
constexpr size_t kProblemsPerJob = 16;

// One table holds one model of card, so `needs` is narrowed to the commonest. Returns how many there are.
size_t narrow_to_one_model(Needs& needs, ApiClient& client, Progress& progress) {
  std::map<std::string, std::pair<bool, size_t>> models;
  for (WorkerInfo& worker : workers_from_json(array_field(client.call("GET", "/workers"), "workers"))) {
    if (!needs.met_by(worker) || !worker.tags.contains(kModelTag)) continue;
    auto& [is_gpu, count] = models[worker.tags[kModelTag]];
    is_gpu = worker.tags[kDeviceTag] == "gpu";
    ++count;
  }
  if (models.empty()) return 0;
  const auto chosen = std::ranges::max_element(models, {}, [](const auto& model) { return model.second; });
  if (models.size() > 1)
    progress.note(fmt::format("Using the workers with {}; --gpu-name chooses others", chosen->first));
  needs.tags[kModelTag] = chosen->first;
  return chosen->second.second;
}

// Leaves out what an earlier run left in the output folder.
void keep_only_fresh(PackedJob& job, const std::string& output, const std::set<std::string>& fresh) {
  const auto is_stale = [&](const JobFile& file) {
    return file.path.starts_with(output + "/results/") && !fresh.contains(file.path);
  };
  std::erase_if(job.spec.files, is_stale);
  std::erase_if(job.files, [&](const LocalFile& local) { return is_stale(local.file); });
}

// Each job has added to its own copy of the tuning file.
void merge_tuning(ApiClient& client, const JobFile& returned) {
  const Path path = Path("/") / returned.path;
  std::string text;
  client.download(returned.sha256, [&](const ByteSource& source) {
    text.clear();
    source([&](std::string_view block) { text += block; });
  });
  const std::string held = std::filesystem::exists(path) ? read_file(path) : "";
  Json merged = trim(held).empty() ? Json::object() : parse_json(held, path.string());
  merged.update(parse_json(text, "a job's tuning file"), true);
  write_file(path, dump_json(merged, 1) + "\n");
}

// Fetches what a job wrote for each of its problems, but not its own partial table.
void fetch_part(ApiClient& client, Json record, const JobSpec& job, const std::string& output,
                std::set<std::string>& fetched) {
  std::vector<JobFile> wanted;
  for (const JobFile& file : files_from_json(array_field(record.at("result"), "outputs"))) {
    if (job.options.contains("tuning") && file.path == path_in_tree(job.folder, job.options["tuning"])) {
      merge_tuning(client, file);
    } else if (Path(file.path).parent_path() != output) {
      wanted.push_back(file);
      fetched.insert(file.path);
    }
  }
  record["result"]["outputs"] = files_to_json(wanted);
  Progress quiet;
  fetch_outputs(client, record, job.outputs, quiet);
}

// A part's verdicts are shown; its stages and bar would only fight those of the whole.
class NotesOnly : public Progress {
 public:
  explicit NotesOnly(Progress& progress) : progress_(progress) {}
  void note(std::string_view message) override { progress_.note(message); }

 private:
  Progress& progress_;
};

}  // namespace

std::optional<Report> spread_suite(const Command& suite, const PackedJob& whole, ApiClient& client,
                                   Progress& progress) {
  const int64_t start = now_ms();
  const Json& options = whole.spec.options;
  const std::vector<SuiteProblem> problems = find_problems(options["problems"].get<std::vector<Path>>());
  PackedJob part = whole;
  const size_t workers = narrow_to_one_model(part.spec.needs, client, progress);
  if (workers == 0) return std::nullopt;
  const size_t rounds = (problems.size() - 1) / (workers * kProblemsPerJob) + 1;
  const size_t parts = std::min(problems.size(), rounds * workers);
  if (parts < 2) return std::nullopt;

  const std::string output = path_in_tree(whole.spec.folder, options["output"]);
  const bool resume = options.value("resume", false);
  CancelOnInterrupt cancel(client.target());
  std::vector<std::string> ids;
  for (size_t first = 0; first < parts; ++first) {
    // Dealt out in turn, since neighbouring problems tend to cost alike.
    Json& dealt = part.spec.options["problems"] = Json::array();
    for (size_t i = first; i < problems.size(); i += parts) dealt.push_back(problems[i].file);
    ids.push_back(submit_job(client, part, progress, &cancel));
  }

  progress.stage(fmt::format("Judging {} problems in {} jobs on {} worker{}", problems.size(), parts, workers,
                             workers == 1 ? "" : "s"));
  std::set<std::string> fetched;
  std::optional<Error> failure;
  int64_t judged = 0;
  NotesOnly notes(progress);
  for (size_t i = 0; i < parts; ++i) {
    const Json record = follow_job(client, ids[i], notes);
    try {
      judged += field<int64_t>(report_of(record).data, "judged_now");
      fetch_part(client, record, part.spec, output, fetched);
    } catch (const Error& error) {
      failure = error;  // The other jobs' results are still worth having.
    }
    progress.advance(i + 1, parts);
  }
  if (failure)
    throw Error(failure->fault(),
                fmt::format("{}\nWhat was finished is saved; --resume continues.", failure->what()));

  Json last_options = options;
  last_options["resume"] = true;
  PackedJob last = pack_job(suite, last_options, {});
  last.spec.needs = part.spec.needs;
  if (!resume) keep_only_fresh(last, output, fetched);
  const Json record = follow_job(client, submit_job(client, last, progress, &cancel), notes);
  fetch_outputs(client, record, last.spec.outputs, progress);
  Report report = report_of(record);
  report.data.update({{"judged_now", judged}, {"seconds", (now_ms() - start) / 1000.0}});
  write_file(options["output"].get<Path>() / "suite.json", dump_json(report.data, 1) + "\n");
  return report;
}

}  // namespace fusewright
