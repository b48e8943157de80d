#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/files.h"
#include "base/json_fwd.h"

namespace fusewright {

struct Trial {
  std::string candidate;
  double time_us = 0;
  std::string fault;  // Empty if it ran and was right.
};

void to_json(Json& json, const Trial& trial);

// What the search found for one group on one model of hardware.
struct TuningRecord {
  std::string hardware;
  std::string winner;
  std::vector<Trial> trials;
};

// Records by key, from the user's cache and from a file that can travel to another machine. The file wins.
class TuningRecords {
 public:
  static constexpr int kVersion = 1;

  // Throws an input error if the file exists and is not a tuning file.
  explicit TuningRecords(std::optional<Path> file);

  std::optional<TuningRecord> find(const std::string& key);
  void remember(const std::string& key, const TuningRecord& record);

  // Adds the records that were found or made to the file, keeping those that it has.
  void save() const;

 private:
  std::optional<Path> file_;
  std::map<std::string, TuningRecord> records_;
};

}  // namespace fusewright
