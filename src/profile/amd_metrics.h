#pragma once

#include <string_view>

namespace fusewright::amd {

using Name = const std::string_view;

// rocprof's derived counters. Sizes are in KiB, and the others in percent.
inline constexpr Name kFetchSize = "FETCH_SIZE";
inline constexpr Name kWriteSize = "WRITE_SIZE";
inline constexpr Name kBankConflictTime = "LDSBankConflict";
inline constexpr Name kActiveLanes = "VALUUtilization";
inline constexpr Name kVectorBusy = "VALUBusy";
inline constexpr Name kMatrixBusy = "MfmaUtil";
inline constexpr Name kMemoryBusy = "MemUnitBusy";
inline constexpr Name kL2HitRate = "L2CacheHit";
inline constexpr Name kAchievedOccupancy = "OccupancyPercent";
inline constexpr Name kWaveSize = "wave_size";
inline constexpr Name kCounters[] = {kFetchSize,         kWriteSize,  kBankConflictTime, kActiveLanes,
                                     kVectorBusy,        kMatrixBusy, kMemoryBusy,       kL2HitRate,
                                     kAchievedOccupancy, kWaveSize};

// What is counted from an ISA listing: instructions as written, not as executed.
inline constexpr Name kInstructions = "isa.instructions";
inline constexpr Name kScratchAccesses = "isa.scratch_accesses";
inline constexpr Name kGlobalAccesses = "isa.global_accesses";
inline constexpr Name kLdsAccesses = "isa.lds_accesses";
inline constexpr Name kMatrixInstructions = "isa.matrix_instructions";
inline constexpr Name kFusedMultiplyAdds = "isa.fused_multiply_adds";
inline constexpr Name kScalarRegisters = "isa.scalar_registers";
inline constexpr Name kWavesPerSimd = "isa.waves_per_simd";  // The compiler's own figure.

}  // namespace fusewright::amd
