#pragma once

// Groups of cells by their mean counts, and how far apart they are.

#include <cstdint>
#include <vector>

#include "kernels/points.hpp"
#include "model/ward.hpp"
#include "runtime/basics.hpp"

namespace neurocensus {

struct Profile {
  std::vector<float> rates;  ///< Each gene's counts per unit of depth, in an average batch.
  double cells = 0;
  double depth = 0;  ///< Summed over the cells.
  double square_depth = 0;

  /// Takes in the other's cells.
  void add(const Profile& other);
};

/// The mean and the variance of each gene's root in a cell of typical depth. See `Roots`.
struct RootMoments {
  std::vector<float> means;
  std::vector<float> variances;
  float error = 0;  ///< The squared standard error of a mean, over the variance.
};

struct Profiles {
  std::vector<Profile> groups;
  std::vector<float> dispersions;
  std::vector<float> factors;  ///< Batches x genes; empty without batches.
  std::vector<float> levels;   ///< Each gene's molecules in a typical cell that expresses it.
  float typical_depth = 1;
  float quantum = 1;

  [[nodiscard]] std::int32_t size() const { return static_cast<std::int32_t>(groups.size()); }
  [[nodiscard]] std::int64_t num_genes() const { return length(dispersions); }
  /// Molecules in a typical cell, for each unit of rate.
  [[nodiscard]] float scale() const { return typical_depth / quantum; }
  [[nodiscard]] std::vector<double> cells() const;
  [[nodiscard]] const float* factors_of(std::int32_t batch) const {
    return batch < 0 || factors.empty() ? nullptr : &factors[batch * num_genes()];
  }
  [[nodiscard]] RootMoments roots(const Profile& group, const kernels::Points& kernels) const;
  /// Sets `levels` from the groups.
  void find_levels(const Runner& runner);
};

/// Each gene's difference from `from` to `to` in standard deviations of one cell, less `slack`
/// standard errors.
[[nodiscard]] std::vector<float> effects(const RootMoments& from, const RootMoments& to,
                                         float slack);

/// Profiles as points, on the genes that differ between them and in units of one cell's noise.
/// Thousands of groups are folded into fewer coordinates, which keeps distances to about a tenth.
struct Sketch {
  std::vector<std::vector<float>> points;
  std::vector<float> noise;  ///< What sampling adds to a point's squared distance from any other.
};

/// Of the roots, or else of the counts, in which a mixture of groups is a mixture of their points.
/// `extras` follow the groups.
[[nodiscard]] Sketch sketch(const Profiles& profiles, bool of_roots, const Runner& runner,
                            const std::vector<Profile>& extras = {});

/// Squared, and without the noise.
[[nodiscard]] Distances distances(const Sketch& sketch, const Runner& runner);

}  // namespace neurocensus
