#pragma once

#include <cstdint>
#include <vector>

#include "neurocensus/execution.hpp"
#include "neurocensus/model.hpp"
#include "neurocensus/source.hpp"

namespace neurocensus {

struct SeparationOptions {
  /// Nearest groups with which each is compared. Time grows in step with it.
  std::int32_t num_neighbours = 6;
  /// Cells scored in each group. More make the valley more exact, and take longer.
  std::int64_t max_cells = 1000;
  std::uint64_t seed = 0;
};

enum class Verdict : std::uint8_t {
  continuous,
  discrete,   ///< There is a valley, and d' is above what a cut continuum can give.
  undecided,  ///< The cells are too few to tell.
};

/// How far apart two groups of cells are, judged on cells held out from training.
struct Separation {
  std::int32_t first = 0;
  std::int32_t second = 0;
  double d_prime = 0;
  /// The lowest density of cells between the groups, over the density at the sparser of them:
  /// 0 for an empty gap, 1 for no dip at all.
  double valley = 1;
  /// That lowest density, as cells: each group's size scaled by it over the group's own density,
  /// whichever is less.
  double bridge = 0;
  bool discrete = false;  ///< Whether that is the verdict.
  Verdict verdict = Verdict::undecided;
  /// The groups hardly share a batch, so what parts them may be the batches.
  bool confounded = false;
  /// Discriminant scores, scaled so that the first group's mean profile is 0 and the second's 1.
  std::vector<float> first_scores;
  std::vector<float> second_scores;
};

/// Negative binomial discriminant analysis of neighbouring groups.
/// `labels` number the groups from 0; `unassigned` cells are left out.
[[nodiscard]] std::vector<Separation> separation(const CountSource& counts,
                                                 const std::vector<std::int32_t>& labels,
                                                 const Design& design = {},
                                                 const SeparationOptions& options = {},
                                                 const Execution& execution = {});

}  // namespace neurocensus
