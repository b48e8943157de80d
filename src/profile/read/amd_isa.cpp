// AMD assembly, from `hipcc -S`, Triton's .amdgcn or llvm-objdump. A disassembly has instructions alone.
#include <algorithm>
#include <cctype>
#include <cstdlib>

#include "base/error.h"
#include "base/text.h"
#include "profile/amd_metrics.h"
#include "profile/read/readers.h"

namespace fusewright {
namespace {

bool starts_with_any(std::string_view text, std::initializer_list<std::string_view> prefixes) {
  return std::ranges::any_of(prefixes, [&](std::string_view prefix) { return text.starts_with(prefix); });
}

// The function that "name:" or "0000000000001600 <name>:" begins. Labels inside a function begin none.
std::string_view function_begun_by(std::string_view line) {
  line = trim(line.substr(0, line.find(';')));
  if (!line.ends_with(':')) return {};
  line.remove_suffix(1);
  if (const size_t open = line.find(" <"); open != std::string_view::npos && line.ends_with('>')) {
    line = line.substr(open + 2, line.size() - open - 3);
  } else if (line.find(' ') != std::string_view::npos) {
    return {};
  }
  const bool numbered =
      line.size() > 1 && line[0] == 'L' && std::isdigit(static_cast<unsigned char>(line[1])) != 0;
  return numbered || starts_with_any(line, {".", "BB", "label_"}) ? std::string_view() : line;
}

class ListingReader {
 public:
  void read_line(std::string_view line) {
    const size_t key_end = std::min(line.find_first_of(" \t"), line.size());
    const std::string_view key = line.substr(0, key_end), rest = trim(line.substr(key_end));
    if (key == ".amdgpu_metadata" || key == ".end_amdgpu_metadata") {
      in_metadata_ = key == ".amdgpu_metadata";
    } else if (in_metadata_) {
      read_metadata(key, rest);
    } else if (key == ".amdgcn_target") {
      const std::string_view target = rest.substr(std::min(rest.find("gfx"), rest.size()));
      target_ = target.substr(0, target.find_first_of(":\""));
    } else if (const std::string_view name = function_begun_by(line); !name.empty()) {
      functions_.push_back({.kernel = {.launch = {.name = std::string(name)}}});
    } else if (!functions_.empty()) {
      key.starts_with('.') || key == ";" ? read_directive(key, rest) : count_instruction(key, line);
    }
  }

  Profile finish() {
    Profile profile{.format = "amd-isa"};
    for (Function& function : functions_) {
      ProfiledKernel& kernel = function.kernel;
      if (!function.ends_program) continue;
      if (const auto size = block_sizes_.find(kernel.launch.name); size != block_sizes_.end()) {
        kernel.launch.block = checked_shape(size->second, 1, 1);
      }
      kernel.launch.name = demangled(kernel.launch.name);
      kernel.device = {.vendor = Vendor::kAmd, .name = target_};
      profile.kernels.push_back(std::move(kernel));
    }
    if (profile.kernels.empty())
      throw input_error("the listing has no labelled kernel that ends in s_endpgm");
    if (in_metadata_ || (!target_.empty() && block_sizes_.empty())) {
      profile.damage = "it ends before the kernels' metadata does";
    }
    profile.notes.emplace_back(
        "A listing has no times. Gains are guessed from instructions as written, loops counted once.");
    if (target_.empty()) {
      profile.notes.emplace_back(
          "A disassembly does not give registers or occupancy. `hipcc --save-temps` writes a .s file that "
          "does.");
    }
    return profile;
  }

 private:
  struct Function {
    ProfiledKernel kernel;
    bool ends_program = false;
  };

  static int64_t leading_count(std::string_view text) {
    return checked_count(std::strtod(std::string(text).c_str(), nullptr), 1e7);
  }

  // A kernel's keys are in alphabetical order, so its size comes before its symbol.
  void read_metadata(std::string_view key, std::string_view value) {
    if (key == ".max_flat_workgroup_size:") block_size_ = static_cast<double>(leading_count(value));
    if (key == ".symbol:") block_sizes_[replace_all(value, ".kd", "")] = block_size_;
  }

  void read_directive(std::string_view key, std::string_view rest) {
    ProfiledKernel& kernel = functions_.back().kernel;
    if (key == ";") {
      key = rest.substr(0, rest.find(':'));
      rest.remove_prefix(std::min(key.size() + 1, rest.size()));
    }
    const int64_t value = leading_count(rest);
    if (key == ".amdhsa_next_free_vgpr" || key == "NumVgprs" || key == "TotalNumVgprs")
      kernel.launch.registers = value;
    if (key == ".amdhsa_group_segment_fixed_size") kernel.launch.shared_bytes = value;
    if (key == ".amdhsa_private_segment_fixed_size" || key == "ScratchSize")
      kernel.launch.local_bytes = value;
    if (key == "NumSgprs" || key == "TotalNumSgprs") kernel.metrics.set(amd::kScalarRegisters, value);
    if (key == "Occupancy") kernel.metrics.set(amd::kWavesPerSimd, value);
  }

  void count_instruction(std::string_view opcode, std::string_view line) {
    if (!starts_with_any(opcode, {"s_", "v_", "ds_", "global_", "flat_", "buffer_", "scratch_"})) return;
    if (opcode == "s_nop" || opcode == "s_code_end") return;  // They pad one function to the next.
    Function& function = functions_.back();
    function.ends_program = function.ends_program || opcode == "s_endpgm";
    // Before gfx940, scratch is reached by buffer instructions that give every lane the same address.
    const bool is_scratch =
        opcode.starts_with("scratch_") || line.find(" Folded ") != std::string_view::npos ||
        (opcode.starts_with("buffer_") && line.find(" off, s[") != std::string_view::npos);
    const bool is_global = starts_with_any(opcode, {"global_", "flat_", "buffer_load", "buffer_store"});
    Metrics& metrics = function.kernel.metrics;
    metrics.add(amd::kInstructions, 1);
    if (is_scratch || is_global) metrics.add(is_scratch ? amd::kScratchAccesses : amd::kGlobalAccesses, 1);
    if (opcode.starts_with("ds_")) metrics.add(amd::kLdsAccesses, 1);
    if (starts_with_any(opcode, {"v_mfma", "v_smfmac", "v_wmma"})) metrics.add(amd::kMatrixInstructions, 1);
    if (starts_with_any(opcode, {"v_fma", "v_pk_fma", "v_dot2"})) metrics.add(amd::kFusedMultiplyAdds, 1);
  }

  std::vector<Function> functions_;
  std::string target_;
  bool in_metadata_ = false;
  double block_size_ = 0;
  std::map<std::string, double> block_sizes_;
};

}  // namespace

std::optional<Profile> read_amd_isa(std::string_view text) {
  const auto holds = [&](std::string_view word) { return text.find(word) != std::string_view::npos; };
  if (!holds("s_endpgm") && !holds(".amdgcn_target")) return std::nullopt;
  ListingReader reader;
  while (!text.empty()) {
    const size_t end = std::min(text.find_first_of("\r\n"), text.size() - 1) + 1;
    reader.read_line(trim(text.substr(0, end)));
    text.remove_prefix(end);
  }
  return reader.finish();
}

}  // namespace fusewright
