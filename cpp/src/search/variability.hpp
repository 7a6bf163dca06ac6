#pragma once

// How much each gene varies in a sample, within batches.

#include <cstdint>
#include <functional>
#include <vector>

#include "counts/dataset.hpp"
#include "model/roots.hpp"

namespace neurocensus {

/// Sums are taken over this many cells at a time and then added in order, on any threads.
constexpr std::int64_t chunk_cells = 1024;

/// A sample's cells, sorted by batch and cut into chunks that each lie in one batch.
struct Plan {
  struct Chunk {
    std::int32_t batch;
    std::vector<std::int32_t> cells;
  };
  std::vector<Chunk> chunks;
  std::vector<float> sizes;    ///< Each cell's depth over the usual one.
  std::vector<float> weights;  ///< Lower for shallow cells; their mean is 1.
  std::vector<double> batch_weights;
  float usual_depth;

  explicit Plan(const Cells& cells);

 private:
  void add_batch(const std::vector<std::int32_t>& own);
};

/// Each gene's mean, the mean and the variance within batches of its root, and its cells.
struct GeneSpread {
  std::vector<float> means, mean_roots, variances, detected;
};

/// `add(cell, sums)` adds to four sums for each gene, as the kernel `add_roots` does.
[[nodiscard]] GeneSpread measure_spread(const Plan& plan, std::int64_t num_genes,
                                        const Runner& runner,
                                        const std::function<void(std::int32_t, float*)>& add);

struct Variability {
  GeneSpread spread;
  std::vector<float>
      weights;  ///< More for a gene that varies beyond counting; 0 if it is of no use.
  std::vector<float> promise;  ///< Its variance beyond counting, in units of that; -1 if of no use.

  Variability(const SparseRows& sample, const Plan& plan, const Dataset& data,
              const Runner& runner);

  [[nodiscard]] Roots roots(const std::vector<std::int32_t>& chosen, float usual_depth,
                            float quantum) const;
};

}  // namespace neurocensus
