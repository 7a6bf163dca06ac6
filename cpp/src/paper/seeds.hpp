#pragma once

#include <cstdint>
#include <vector>

#include "paper/columns.hpp"
#include "paper/em.hpp"

namespace neurocensus::paper {

/// A cluster to be split.
struct Parent {
  const Members* cells = nullptr;
  const Mixture::Cluster* cluster = nullptr;
  Columns::Part columns;
};

/// A split by whether one gene's count reaches a threshold.
struct Seed {
  std::int32_t gene = 0;
  float threshold = 0;
  double gain = 0;
};

/// The ten genes whose best thresholds gain most, in the order of the genes.
[[nodiscard]] std::vector<Seed> find_seeds(const Parent& parent, const kernels::Paper& kernels,
                                           const Runner& runner);

}  // namespace neurocensus::paper
