#pragma once

// What names are made from: sparse moments of a bounded sample of each group.

#include <cstdint>
#include <vector>

#include "markers/score.hpp"
#include "neurocensus/names.hpp"
#include "runtime/runner.hpp"

namespace neurocensus {

/// Of one gene, with x = count/depth and y = ln(1 + x): means over a group, or sums over cells.
template <class T>
struct GeneTerms {
  T detected = 0;
  T count = 0;
  T x = 0;
  T y = 0;
  T y_squared = 0;

  template <class U>
  void add(const GeneTerms<U>& other, T weight) {
    detected += weight * other.detected;
    count += weight * other.count;
    x += weight * other.x;
    y += weight * other.y;
    y_squared += weight * other.y_squared;
  }
  [[nodiscard]] LogLevel level() const { return {y, std::max<T>(0, y_squared - y * y)}; }
};

/// A group's means. Genes that few of its cells have are left out.
struct GroupProfile {
  double cells = 0;
  /// The sum of cells^2/sampled over its parts. Divided by cells^2, it turns a variance between
  /// cells into that of the mean.
  double noise = 0;
  std::vector<std::int32_t> genes;
  std::vector<GeneTerms<float>> means;
};

struct SampledProfiles {
  std::vector<GroupProfile> groups;
  /// Estimated sums over all labelled cells, for every gene.
  std::vector<GeneTerms<double>> totals;
  double cells = 0;
  double noise = 0;
};

[[nodiscard]] SampledProfiles sample_profiles(const CountSource& counts,
                                              const std::vector<std::int32_t>& labels,
                                              std::int64_t num_groups, const Design& design,
                                              const NameOptions& options, const Runner& runner);

/// The profile of the cells of some groups together.
[[nodiscard]] GroupProfile pooled_profile(const SampledProfiles& all,
                                          const std::vector<std::int32_t>& groups);

}  // namespace neurocensus
