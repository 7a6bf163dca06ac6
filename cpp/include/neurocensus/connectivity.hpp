#pragma once

// Simulations of rabies tracing, after Tran-Van-Minh, Ye and Rancz (2023), PLOS ONE 18: e0278053.
// Results depend on the options and the seed only. Options out of range, or that ask for more
// than `max_elements` edges, cells or results, throw std::invalid_argument.

#include <array>
#include <cstdint>
#include <vector>

#include "neurocensus/execution.hpp"

namespace neurocensus {

inline constexpr std::int64_t max_elements = 250'000'000;

/// Connections from input cells to starter cells: an inputs x starters matrix in CSC form.
struct Network {
  std::int64_t num_inputs = 0;
  std::vector<std::int64_t> offsets{0};  ///< Starter s has edges offsets[s] to offsets[s + 1].
  std::vector<std::int32_t> inputs;      ///< Ascending within a starter. Repeats are multi-edges.

  [[nodiscard]] std::int64_t num_starters() const {
    return static_cast<std::int64_t>(offsets.size()) - 1;
  }
};

/// Each cell of a pool contacts each starter independently with the same probability.
struct PoolOptions {
  std::int64_t pool_size = 50'000;
  std::int64_t num_starters = 1'000;
  double probability = 5e-4;
  std::uint64_t seed = 0;
};

/// Draws a network in time proportional to its edges and starters, whatever the pool size.
[[nodiscard]] Network sample_adjacency(const PoolOptions& options, const Execution& execution = {});

/// Element d is the number of cells with d connections, summed over runs.
struct DegreeDistributions {
  std::vector<std::int64_t> starters;
  std::vector<std::int64_t> inputs;
};

/// Degrees in `num_runs` networks, the first of which is that of `sample_adjacency`.
[[nodiscard]] DegreeDistributions degree_distributions(const PoolOptions& options,
                                                       std::int64_t num_runs,
                                                       const Execution& execution = {});

/// Degrees are normal draws, rounded, at least 1. Input cells are added until their edges match
/// the starters', and the ends are paired at random.
struct ConfigurationOptions {
  std::int64_t num_starters = 100;
  double starter_degree = 80;        ///< Mean inputs per starter. Sets the log-log intercept.
  double input_degree = 10;          ///< Mean starters per input. Higher values lower the slope.
  double starter_variability = 0.1;  ///< Standard deviation as a share of the mean.
  double input_variability = 0.2;
  std::uint64_t seed = 0;
};

[[nodiscard]] Network sample_configuration(const ConfigurationOptions& options,
                                           const Execution& execution = {});

/// For each of `num_runs` networks and each x from 1 to `num_starters`, the distinct inputs of a
/// fresh sample of x starters, as a row-major runs x starters matrix. The first network is that
/// of `sample_configuration`. Time per run grows with edges x starters / 64.
[[nodiscard]] std::vector<std::int64_t> configuration_curves(const ConfigurationOptions& options,
                                                             std::int64_t num_runs,
                                                             const Execution& execution = {});

/// Count every cell that touches each `every`-th section, and multiply by `every`.
struct SectionPlan {
  double thickness = 50;  ///< Micrometres, as are all lengths here.
  std::int64_t every = 1;
};

struct SectioningOptions {
  std::vector<SectionPlan> plans{SectionPlan{}};
  double diameter = 20;  ///< Of a cell. The expected overcount is 1 + diameter / thickness.
  std::int64_t num_runs = 100;
  std::uint64_t seed = 0;
};

/// A block of uniformly scattered cells, cut across its last side.
struct Tissue {
  std::array<double, 3> size{500, 500, 4000};
  double density = 1000;  ///< Cells per cubic millimetre, before overlapping ones are removed.
};

struct SectionCounts {
  std::vector<std::int64_t> truth;      ///< Cells present in each run.
  std::vector<std::int64_t> estimates;  ///< Row-major, runs x plans.
};

/// Centres of cells placed one by one, leaving out each that would overlap an earlier one.
[[nodiscard]] std::vector<std::array<double, 3>> scatter_cells(const Tissue& tissue,
                                                               double diameter, std::uint64_t seed,
                                                               const Execution& execution = {});

/// Cuts new tissue in each run. The first section starts at a random depth.
[[nodiscard]] SectionCounts section_tissue(const Tissue& tissue, const SectioningOptions& options,
                                           const Execution& execution = {});

/// Cuts the same cells in each run, given their depths along the cutting axis.
[[nodiscard]] SectionCounts section_cells(const std::vector<double>& depths,
                                          const SectioningOptions& options,
                                          const Execution& execution = {});

}  // namespace neurocensus
