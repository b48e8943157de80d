#include "profile/collect.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "measure/timer.h"
#include "profile/ncu_metrics.h"
#include "profile/read/readers.h"
#include "support/scratch.h"
#include "support/settings.h"

namespace fusewright {
namespace {

struct Profiler {
  std::string_view name;
  std::string_view program;
  std::string_view usual_folder;  // Often left off PATH.
  std::string_view report_suffix;
  std::vector<std::string> (*flags)(const CollectOptions& options, const Path& folder);
};

std::vector<std::string> ncu_flags(const CollectOptions& options, const Path& folder) {
  std::vector<std::string> flags = ncu_section_flags();
  // Locking the clocks needs rights that shared machines withhold, and gives times that no real run has.
  flags.insert(flags.end(),
               {"--clock-control=none", "--target-processes=all", "--export=" + (folder / "report").string(),
                fmt::format("--launch-skip={}", options.launch_skip),
                fmt::format("--launch-count={}", options.launch_count)});
  if (!options.kernel_pattern.empty()) flags.push_back("--kernel-name=regex:" + options.kernel_pattern);
  return flags;
}

std::vector<std::string> rocprof_flags(const CollectOptions& /*options*/, const Path& folder) {
  return {"--kernel-trace", "--output-format", "csv",    "--output-directory",
          folder,           "--output-file",   "report", "--"};
}

std::vector<std::string> nsys_flags(const CollectOptions& /*options*/, const Path& folder) {
  return {"profile",         "--trace=cuda",    "--sample=none",
          "--cpuctxsw=none", "--export=sqlite", "--output=" + (folder / "report").string()};
}

constexpr Profiler kProfilers[] = {
    {"ncu", "ncu", "/usr/local/cuda/bin", ".ncu-rep", ncu_flags},
    {"rocprof", "rocprofv3", "/opt/rocm/bin", "_kernel_trace.csv", rocprof_flags},
    {"nsys", "nsys", "/usr/local/cuda/bin", ".sqlite", nsys_flags}};

std::optional<Path> installed(const Profiler& profiler) {
  if (auto program = find_program(std::string(profiler.program))) return program;
  return find_program(Path(profiler.usual_folder) / profiler.program);
}

// Newer versions of ncu may compress, and add a letter to the suffix.
std::optional<Path> report_in(const Path& folder, std::string_view suffix) {
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder)) {
    const std::string name = entry.path().filename();
    if (name.ends_with(suffix) || name.ends_with(std::string(suffix) + "z")) return entry.path();
  }
  return std::nullopt;
}

// Why a profiler wrote no report, unless that is the command's own doing.
std::optional<std::string> profilers_fault(const Profiler& profiler, const Collection& collection) {
  if (collection.output.find("ERR_NVGPUCTRPERM") != std::string::npos) {
    return "this user may not read the GPU's counters (ERR_NVGPUCTRPERM). Run as root, or load the driver "
           "with "
           "NVreg_RestrictProfilingToAdminUsers=0";
  }
  for (const std::string& line : split(collection.output, '\n')) {
    if (line.starts_with("==ERROR==") && line.find("The application returned") == std::string::npos) {
      return "it said: " + std::string(trim(line.substr(9)));
    }
  }
  return profiler.name == "ncu" ? std::nullopt : std::optional("it wrote no report");
}

void keep_report(const Path& report, const CollectOptions& options, Collection& collection) {
  if (options.output) {
    Path saved = *options.output;
    if (saved.extension() != report.extension()) {
      const std::string given = saved.extension();
      if (given.starts_with(".ncu-rep") || given == ".json" || given == ".sqlite" || given == ".csv")
        saved.replace_extension();
      saved += report.extension();
    }
    write_file(saved, MappedFile(report).bytes());
    collection.saved = saved;
  }
  try {
    collection.profile = read_profile(report);
  } catch (const Error& error) {
    collection.notes.push_back(replace_all(error.what(), report.string(), "The profiler's report"));
  }
}

// The reason, if the profiler could not do its work.
std::optional<std::string> run_under(const Profiler& profiler, const Path& program,
                                     const CollectOptions& options, Collection& collection) {
  const ScratchFolder scratch;
  std::vector<std::string> command = profiler.flags(options, scratch.path());
  command.insert(command.begin(), program);
  command.insert(command.end(), options.command.begin(), options.command.end());
  collection.profiler = profiler.name;
  run_collected({.command = command}, options.limit, collection);
  const std::optional<Path> report = report_in(scratch.path(), profiler.report_suffix);
  if (!report) return profilers_fault(profiler, collection);
  keep_report(*report, options, collection);
  if (profiler.name == "ncu" && collection.profile &&
      collection.profile->kernels.size() >= options.launch_count) {
    collection.notes.push_back(fmt::format(
        "Only {} launches were profiled. --launch-count, --launch-skip and --kernel choose others.",
        options.launch_count));
  }
  return std::nullopt;
}

}  // namespace

void run_collected(ProcessOptions process, Seconds limit, Collection& collection) {
  const Stopwatch stopwatch;
  ProcessResult result = run_process(std::move(process), limit);
  if (result.timed_out)
    throw input_error("the command did not end in {} s. Shorten it, or raise --timeout", limit.count());
  collection.seconds = stopwatch.seconds();
  collection.status = result.status;
  collection.output = std::move(result.output);
}

Collection collect_profile(const CollectOptions& options, Progress& progress) {
  if (!find_program(options.command.at(0))) {
    throw input_error("'{}' is not a program. Give the command and each of its arguments after --",
                      options.command[0]);
  }
  if (options.output) check_writable(*options.output);
  Collection collection;
  for (const Profiler& profiler : kProfilers) {
    const bool is_named = options.profiler == profiler.name;
    const std::optional<Path> program =
        is_named || options.profiler == "auto" ? installed(profiler) : std::nullopt;
    if (is_named && !program)
      throw environment_error("{} is not installed, or not on PATH", profiler.program);
    if (!program) continue;
    progress.stage(fmt::format("Running under {}", profiler.program));
    const std::optional<std::string> fault = run_under(profiler, *program, options, collection);
    if (!fault) return collection;
    collection.notes.push_back(fmt::format(
        "{} gave nothing: {}\nThe command was run again, for timing alone.", profiler.program, *fault));
    break;
  }
  if (options.profiler == "auto" && collection.notes.empty()) {
    collection.notes.emplace_back(
        "No profiler is installed (ncu, nsys or rocprofv3), so this is timing alone.");
  }
  progress.stage("Timing the command");
  collection.profiler = "timing";
  if (const std::optional<std::string> trace = time_kernels_of(options, collection)) {
    const ScratchFolder scratch;
    write_file(scratch / "trace.json", *trace);
    keep_report(scratch / "trace.json", options, collection);
  }
  return collection;
}

}  // namespace fusewright
