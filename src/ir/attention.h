#pragma once

// Two chained contractions with a softmax between them, whose scores are never stored:
//
//   product = sum over feature of query(batch, row, feature) * key(batch, key, feature)
//   weight = exp(score(product, batch, row, key) - the row's largest score)
//   total = sum over key of weight
//   mean = (sum over key of weight * value(batch, key, column)) / total
//   result[position(batch, row, column)] = gives_zeros(total) ? 0 : mean
//
// A row whose scores are all minus infinity has a total of 0, and so a mean of NaN.

#include <span>
#include <string>

#include "ir/graph.h"

namespace fusewright {

// Rows move in pieces of this many elements, and a head must be a whole number of them.
inline constexpr int64_t kElementsPerPiece = 8;
inline constexpr int64_t kWidestHead = 256;
// A float32 attention takes twice the registers, and must have enough queries and keys to repay splitting.
inline constexpr int64_t kWidestSplitHead = 128;
inline constexpr int64_t kShortestSplitAttention = 32;

struct AttentionForm {
  Expr batches;
  Expr rows;
  Expr keys;
  Expr depth;
  Expr columns;
  bool has_narrow_scores = false;  // The model holds its products in 16 bits.

  Expr batch() const;
  Expr row() const;
  Expr key() const;
  Expr feature() const;
  Expr column() const;
  Index axes() const { return {batch(), row(), key(), feature(), column()}; }

  static Expr product(DType dtype = DType::kF32);
  static Expr total(DType dtype = DType::kF32);
  static Expr mean(DType dtype = DType::kF32);

  std::string describe() const;
};

struct Attention : AttentionForm {
  // These three are loads of one float type. Features and columns are neighbours in memory, each row starts
  // at a multiple of eight elements, and a batch's rows are evenly spaced.
  Expr queries;
  Expr key_features;
  Expr values;
  Expr score;
  Expr gives_zeros;
  Expr position;  // Likewise, it runs along the columns from a multiple of eight.

  static Attention of(const AttentionForm& form, std::span<const Expr> expressions);
  static Attention of(const Node& node);

  // Float32 operands reach the tensor cores as pairs of float16.
  bool is_split() const { return queries->stored == DType::kF32; }
  std::vector<Expr> expressions() const {
    return {queries, key_features, values, score, gives_zeros, position};
  }
  Node as_node(ValueId result) const;
};

}  // namespace fusewright
