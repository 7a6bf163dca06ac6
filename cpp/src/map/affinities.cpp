#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "counts/scaled.hpp"
#include "neurocensus/embedding.hpp"
#include "runtime/math.hpp"

namespace neurocensus {
namespace embedding {
namespace {

using Edge = std::pair<std::int32_t, double>;

/// Replaces distances by probabilities of the given entropy, or as near to it as ties allow.
/// Newton's method on ln lambda, kept within the bracket found so far.
void fit_entropy(std::vector<Edge>& edges, double target, std::vector<double>& weights) {
  double nearest = std::numeric_limits<double>::infinity();
  double spread = 0;
  for (const Edge& edge : edges) nearest = std::min(nearest, edge.second);
  for (Edge& edge : edges) spread += edge.second -= nearest;

  const double unit = spread > 0 ? static_cast<double>(edges.size()) / spread : 0;
  double low = -30;
  double high = 30;
  double log_lambda = 1.5;
  double total = 0;
  weights.resize(edges.size());
  for (int iteration = 0; iteration < 60; ++iteration) {
    const double lambda = unit * portable::exp(log_lambda);
    double mean = 0;
    double square = 0;
    total = 0;
    for (std::size_t j = 0; j < edges.size(); ++j) {
      const double energy = lambda * edges[j].second;
      weights[j] = portable::exp(-energy);
      total += weights[j];
      mean += weights[j] * energy;
      square += weights[j] * energy * energy;
    }
    mean /= total;
    const double excess = portable::log(total) + mean - target;
    if (std::abs(excess) < 1e-5 || spread == 0) break;
    (excess > 0 ? low : high) = log_lambda;
    log_lambda += std::clamp(excess / std::max(square / total - mean * mean, 1e-9), -3.0, 3.0);
    if (log_lambda <= low || log_lambda >= high) log_lambda = (low + high) / 2;
  }
  for (std::size_t j = 0; j < edges.size(); ++j) edges[j].second = weights[j] / total;
}

/// p(j|i)/2N, each row by increasing j.
SparseRows conditional(const Neighbours& neighbours, double perplexity, const Runner& runner) {
  const std::int64_t size = neighbours.num_cells;
  const std::int64_t count = neighbours.num_neighbours;
  SparseRows rows{size, std::vector<std::int64_t>(size + 1),
                  std::vector<std::int32_t>(size * count), std::vector<float>(size * count)};
  runner.for_ranges(size, 256, [&](std::int64_t begin, std::int64_t end, int) {
    std::vector<Edge> edges(count);
    std::vector<double> weights;
    for (std::int64_t i = begin; i < end; ++i) {
      for (std::int64_t j = 0; j < count; ++j) {
        edges[j] = {neighbours.cells[i * count + j], neighbours.distances[i * count + j]};
        require(edges[j].first >= 0 && edges[j].first < size && edges[j].first != i,
                "Each neighbour must be the index of another cell.");
        require(std::isfinite(edges[j].second), "Distances must be finite.");
      }
      std::sort(edges.begin(), edges.end());
      fit_entropy(edges, portable::log(perplexity), weights);
      rows.offsets[i + 1] = (i + 1) * count;
      for (std::int64_t j = 0; j < count; ++j) {
        // Smaller values count for nothing, and denormal ones would slow every step.
        const double kept = edges[j].second > 1e-12 ? edges[j].second : 0;
        rows.genes[i * count + j] = edges[j].first;
        rows.values[i * count + j] = static_cast<float>(kept / static_cast<double>(2 * size));
      }
    }
  });
  return rows;
}

/// Calls `emit(column, value)` for each non-zero of the sum of two sorted rows.
template <class Emit>
void add_rows(Row a, Row b, const Emit& emit) {
  constexpr std::int32_t past = std::numeric_limits<std::int32_t>::max();
  for (std::int64_t i = 0, j = 0; i < a.size || j < b.size;) {
    const std::int32_t from_a = i < a.size ? a.genes[i] : past;
    const std::int32_t from_b = j < b.size ? b.genes[j] : past;
    float value = from_a <= from_b ? a.values[i++] : 0;
    value += from_b <= from_a ? b.values[j++] : 0;
    if (value > 0) emit(std::min(from_a, from_b), value);
  }
}

}  // namespace
}  // namespace embedding

Affinities calibrate(const Neighbours& neighbours, double perplexity, const Execution& execution) {
  using namespace embedding;
  const std::int64_t size = neighbours.num_cells;
  require(perplexity >= 1 && std::isfinite(perplexity), "perplexity must be at least 1.");
  require(size >= 0 && neighbours.num_neighbours >= 0 &&
              length(neighbours.cells) == size * neighbours.num_neighbours &&
              neighbours.distances.size() == neighbours.cells.size(),
          "The tables of neighbours and distances must both be cells x neighbours.");
  const Runner runner(execution);
  const SparseRows rows = conditional(neighbours, perplexity, runner);
  const SparseRows columns = transposed(rows);

  Affinities result{std::vector<std::int64_t>(size + 1), {}, {}};
  runner.for_ranges(size, 1024, [&](std::int64_t begin, std::int64_t end, int) {
    for (std::int64_t i = begin; i < end; ++i) {
      add_rows(rows.row(i), columns.row(i), [&](std::int32_t, float) { ++result.offsets[i + 1]; });
    }
  });
  std::partial_sum(result.offsets.begin(), result.offsets.end(), result.offsets.begin());
  result.cells.resize(result.offsets.back());
  result.values.resize(result.offsets.back());
  runner.for_ranges(size, 1024, [&](std::int64_t begin, std::int64_t end, int) {
    std::int64_t next = result.offsets[begin];
    for (std::int64_t i = begin; i < end; ++i) {
      add_rows(rows.row(i), columns.row(i), [&](std::int32_t cell, float value) {
        result.cells[next] = cell;
        result.values[next++] = value;
      });
    }
  });
  return result;
}

}  // namespace neurocensus
