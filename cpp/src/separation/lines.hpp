#pragma once

#include <cstdint>
#include <vector>

#include "model/profiles.hpp"
#include "model/roots.hpp"

namespace neurocensus {

/// Lines from one group to some others, on which cells are placed: 0 at the one, 1 at the other.
///
/// Each is a discriminant on the roots of the genes that differ, weighted by their variance.
class Lines {
 public:
  /// Borrows `profiles`, for what they say of genes and batches.
  Lines(const Profiles& profiles, const Profile& from, const Runner& runner);

  /// Adds a line, as the next of at most `point_width` coordinates.
  void add(const Profile& to);
  /// Adds a coordinate that is a weighted sum of roots.
  void add(const std::vector<std::int32_t>& genes, const std::vector<float>& weights);

  [[nodiscard]] Point place(Row row, float depth, std::int32_t batch, RootTaker& taker) const;

 private:
  float& weight(std::int32_t gene);

  const Profiles* profiles_;
  kernels::Points kernels_;
  RootMoments from_;
  Roots roots_;
  PointList table_;
  Point origins_{};
  int count_ = 0;
};

}  // namespace neurocensus
