#pragma once

#include <cstdint>
#include <vector>

#include "neurocensus/model.hpp"

namespace neurocensus {

enum class Flag : std::uint8_t {
  none,
  empty,    ///< A droplet without a cell. It has no label.
  doublet,  ///< Two cells of different types, or one with much of its neighbour.
  damaged,  ///< It has lost most of its RNA, but for that in mitochondria.
};

/// One value per cell in each vector.
struct Quality {
  std::vector<Flag> flags;
  std::vector<float> doublet_scores;   ///< The probability of being a doublet.
  std::vector<std::int32_t> partners;  ///< For a doublet, the cluster of its other cell.
  std::vector<float> counts;           ///< In all.
  std::vector<float> mitochondrial;    ///< Of those counts.
  std::vector<std::int32_t> genes;     ///< With a count.

  Quality() = default;
  explicit Quality(std::int64_t num_cells)
      : flags(num_cells),
        doublet_scores(num_cells),
        partners(num_cells, unassigned),
        counts(num_cells),
        mitochondrial(num_cells),
        genes(num_cells) {}
};

}  // namespace neurocensus
