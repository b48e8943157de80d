#pragma once

#include "passes/target.h"
#include "schedule/program.h"

namespace fusewright {

// A contraction with its weights repacked for the target's skeleton: the slots and programs that prepare
// them, and the program that reads them, whose schedule is still to be chosen.
struct PackedContraction {
  Candidate preparation;
  SkinnyProgram program;
};

// Nothing if the target's skeleton cannot keep the contraction's accuracy.
std::optional<PackedContraction> pack_contraction(const Group& group, const Target& target);

// Adds a slot to the candidate, and gives a program that fills each of its elements with `element(offset)`.
SweepProgram fill_new_slot(Candidate& candidate, const std::string& name, DType dtype, int64_t count,
                           const Target& target, const std::function<Expr(Expr offset)>& element);

// One of the `program.pieces` values whose sum is the activation.
Expr activation_piece(const SkinnyProgram& program, Expr activation, Expr piece);

}  // namespace fusewright
