#include "tune/records.h"

#include <fcntl.h>
#include <sys/file.h>

#include "base/error.h"
#include "base/json.h"
#include "base/text.h"
#include "toolchain/cache.h"

namespace fusewright {
namespace {

using RecordsByKey = std::map<std::string, TuningRecord>;

RecordsByKey read_records(const Path& file) {
  const std::string text = std::filesystem::exists(file) ? read_file(file) : "";
  if (trim(text).empty()) return {};
  const Json json = parse_json(text, file.string());
  try {
    if (json.at("schema_version").get<int>() > TuningRecords::kVersion) {
      throw input_error("{} was written by a newer Fusewright. Upgrade, or name another file.",
                        file.string());
    }
    RecordsByKey records;
    for (const auto& [key, entry] : json.at("tunings").items()) {
      TuningRecord& record = records[key] = {entry.at("hardware"), entry.at("winner")};
      for (const Json& trial : entry.at("trials"))
        record.trials.push_back(
            {trial.at("candidate"), trial.value("time_us", 0.0), trial.value("fault", "")});
    }
    return records;
  } catch (const Json::exception& error) {
    throw input_error("{} is not a tuning file ({}). Name another, or a new one.", file.string(),
                      error.what());
  }
}

void write_records(const Path& file, const RecordsByKey& records) {
  Json tunings = Json::object();
  for (const auto& [key, record] : records)
    tunings[key] = {{"hardware", record.hardware}, {"winner", record.winner}, {"trials", record.trials}};
  write_file(file, dump_json({{"schema_version", TuningRecords::kVersion}, {"tunings", tunings}}, 1) + "\n");
}

Path cache_entry(const std::string& key) { return writable_cache_folder("tuning") / (key + ".json"); }

}  // namespace

void to_json(Json& json, const Trial& trial) {
  json = {{"candidate", trial.candidate}};
  trial.fault.empty() ? json["time_us"] = trial.time_us : json["fault"] = trial.fault;
}

TuningRecords::TuningRecords(std::optional<Path> file) : file_(std::move(file)) {
  if (!file_) return;
  records_ = read_records(*file_);
  check_writable(*file_);
}

std::optional<TuningRecord> TuningRecords::find(const std::string& key) {
  try {
    if (!records_.contains(key)) records_.merge(read_records(cache_entry(key)));
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a damaged cache entry is tuned again.
  }
  return records_.contains(key) ? std::optional(records_[key]) : std::nullopt;
}

void TuningRecords::remember(const std::string& key, const TuningRecord& record) {
  records_[key] = record;
  write_records(cache_entry(key), {{key, record}});
}

void TuningRecords::save() const {
  if (!file_) return;
  // Several commands may share the file, so it is read again under a lock on its folder.
  const Descriptor folder(
      ::open(std::filesystem::absolute(*file_).parent_path().c_str(), O_RDONLY | O_CLOEXEC));
  if (folder) ::flock(folder.get(), LOCK_EX);
  RecordsByKey merged = records_;
  merged.merge(read_records(*file_));
  write_records(*file_, merged);
}

}  // namespace fusewright
