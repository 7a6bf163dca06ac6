#pragma once

// What else a droplet may hold than one sound cell, each as odds against that.

#include <cstdint>
#include <vector>

#include "counts/dataset.hpp"
#include "neurocensus/quality.hpp"
#include "neurocensus/tree.hpp"

namespace neurocensus {

/// A median, and a standard deviation that stray values do not sway.
struct Spread {
  float centre = 0;
  float deviation = 1;

  /// Each value strays in step with its width, if there are any. Few values give a wider spread.
  [[nodiscard]] static Spread of(std::vector<float> values, const std::vector<float>& widths,
                                 float least);
};

/// Logarithms of depths, as in an average batch.
class Depths {
 public:
  Depths(const Dataset& data, const Labels& founders, const Tree& tree, const Runner& runner);

  [[nodiscard]] float of(std::int64_t cell) const { return logs_[cell]; }
  /// For a node of the tree.
  [[nodiscard]] const Spread& spread(std::int32_t node) const { return spreads_[node]; }
  /// How much noisier a cell's counts are than those of a usual cell of the cluster.
  [[nodiscard]] float width(std::int64_t cell, std::int32_t cluster) const;

 private:
  const Dataset* data_;
  std::vector<float> logs_;
  std::vector<Spread> spreads_;
  std::vector<float> medians_;
};

struct Mixed {
  double doublet;  ///< A second whole cell.
  double spill;    ///< Part of a neighbour, which adds little to the depth.
};

/// For a cell at `place` on the line to another group, where sound cells lie at 0 with this
/// `noise`.
[[nodiscard]] Mixed mixed_odds(float place, float noise, float log_depth, const Spread& own,
                               const Spread& other);

/// For each cell, that it has lost most of the RNA outside its mitochondria.
[[nodiscard]] std::vector<float> damage_odds(const Dataset& data, const Labels& founders,
                                             const Labels& labels, const Depths& depths,
                                             const Quality& quality, const Runner& runner);

/// The likeliest share of the cells under each hypothesis, given every cell's odds for it.
[[nodiscard]] std::vector<double> fit_shares(const std::vector<const std::vector<float>*>& odds,
                                             const CellList& cells, const Runner& runner);

}  // namespace neurocensus
