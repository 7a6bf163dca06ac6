#include "search/components.hpp"

#include <Eigen/Eigenvalues>
#include <algorithm>
#include <cmath>
#include <numeric>

#include "kernels/dispatch.hpp"
#include "runtime/random.hpp"
#include "search/tuning.hpp"

namespace neurocensus {
namespace {

/// The cells x genes matrix of standardised counts: sparse, less a dense mean for each batch.
class Standardised {
 public:
  Standardised(const SparseRows& sample, const Dataset& data, const Moments& group,
               const Runner& runner)
      : sample_(&sample),
        data_(&data),
        kernels_(kernels::select<kernels::Mixture>(runner.instruction_set())),
        genes_(sample.num_genes),
        scales_(sample.num_genes),
        means_(group.means()) {
    runner.resize(values_, sample.values.size());
    std::iota(genes_.begin(), genes_.end(), 0);
    const auto dispersions = marginal_dispersions(group);
    const auto depth = static_cast<float>(group.size.depth / group.size.cells);
    std::vector<float> caps(genes_.size());
    for (const std::int32_t g : genes_) {
      const float deviation = std::sqrt(means_[g] * (1 / depth + dispersions[g] * means_[g]));
      scales_[g] = 1 / deviation;
      caps[g] = means_[g] + tuning.clip * deviation;
    }
    centres_.assign(std::max(data.num_batches(), 1), std::vector<float>(genes_.size()));
    std::vector<float> totals(centres_.size(), 1e-20F);
    for (std::int64_t cell = 0; cell < sample.num_cells(); ++cell) {
      const float own = data.cells.depths[cell];
      const float weight = weights.emplace_back(2 * own / (own + depth));
      const float inverse = 1 / own;
      float* centre = centres_[batch(cell)].data();
      totals[batch(cell)] += weight;
      for (auto i = sample.offsets[cell]; i < sample.offsets[cell + 1]; ++i) {
        const std::int32_t g = sample.genes[i];
        const float value = values_[i] = std::min(sample.values[i] * inverse, caps[g]) * scales_[g];
        centre[g] += weight * value;
      }
    }
    for (std::size_t b = 0; b < centres_.size(); ++b) {
      for (float& centre : centres_[b]) centre /= totals[b];
    }
  }

  /// Calls `body(cell, row, its coordinates on the loadings less its batch's offset)`.
  template <class Body>
  void project(const Panel& loadings, const Panel& offsets, const Body& body) const {
    for (std::int64_t cell = 0; cell < sample_->num_cells(); ++cell) {
      Row row = sample_->row(cell);
      row.values = values_.data() + sample_->offsets[cell];
      PanelRow point;
      kernels_.multiply_row(floats(loadings), row.genes, row.values, row.size, point.data());
      for (int k = 0; k < panel_width; ++k) point[k] -= offsets[batch(cell)][k];
      body(cell, row, point);
    }
  }

  /// Each batch's mean cell on the loadings.
  [[nodiscard]] Panel centres(const Panel& loadings) const {
    Panel offsets;
    for (const auto& centre : centres_) offsets.push_back(multiply(loadings, centre));
    return offsets;
  }

  /// Where the prior batch factors put a mean cell in each batch. Unlike centring, this does not
  /// suppose that batches hold the same mix of types.
  [[nodiscard]] Panel shifts(const Panel& loadings) const {
    Panel offsets(centres_.size());
    std::vector<float> cell(genes_.size());
    for (std::size_t b = 0; b < data_->prior_factors.size() / genes_.size(); ++b) {
      for (const std::int32_t g : genes_) {
        cell[g] = data_->prior_factors[b * genes_.size() + g] * means_[g] * scales_[g];
      }
      offsets[b] = multiply(loadings, cell);
    }
    return offsets;
  }

  [[nodiscard]] std::int32_t batch(std::int64_t cell) const {
    return data_->cells.batches.empty() ? 0 : data_->cells.batches[cell];
  }

  std::vector<float> weights;

 private:
  [[nodiscard]] PanelRow multiply(const Panel& loadings, const std::vector<float>& dense) const {
    PanelRow product;
    kernels_.multiply_row(floats(loadings), genes_.data(), dense.data(), sample_->num_genes,
                          product.data());
    return product;
  }

  const SparseRows* sample_;
  const Dataset* data_;
  kernels::Mixture kernels_;
  std::vector<float> values_;
  std::vector<std::int32_t> genes_;
  std::vector<float> scales_;
  std::vector<float> means_;
  std::vector<std::vector<float>> centres_;
};

constexpr std::int32_t columns[panel_width] = {0, 1, 2,  3,  4,  5,  6,  7,
                                               8, 9, 10, 11, 12, 13, 14, 15};

/// Makes the columns orthogonal and of unit length; those that depend on the others vanish. They
/// turn to their principal axes or, with `keep_axes`, as little as possible.
void orthonormalise(Panel& panel, bool keep_axes, const kernels::Mixture& kernels) {
  Panel gram(panel_width);
  for (const PanelRow& row : panel) {
    kernels.add_outer_product(floats(gram), columns, row.data(), panel_width, row.data());
  }
  const Eigen::SelfAdjointEigenSolver<Eigen::MatrixXd> solver(
      Eigen::Map<const Eigen::MatrixXf>(floats(gram), panel_width, panel_width).cast<double>());
  const double smallest = std::max(1e-7 * solver.eigenvalues()[panel_width - 1], 1e-30);
  const Eigen::VectorXd scales = solver.eigenvalues().unaryExpr(
      [&](double value) { return value > smallest ? 1 / std::sqrt(value) : 0; });
  Eigen::MatrixXd transform = scales.asDiagonal() * solver.eigenvectors().transpose();
  if (keep_axes) transform = solver.eigenvectors().lazyProduct(transform).eval();
  Panel rotation(panel_width);
  Eigen::Map<Eigen::MatrixXf>(floats(rotation), panel_width, panel_width) = transform.cast<float>();
  for (PanelRow& row : panel) {
    const PanelRow old = row;
    kernels.multiply_row(floats(rotation), columns, old.data(), panel_width, row.data());
  }
}

}  // namespace

std::vector<float> gene_promise(const Moments& group) {
  auto promise = marginal_dispersions(group);
  const auto cells = static_cast<float>(group.size.cells);
  for (std::size_t g = 0; g < promise.size(); ++g) {
    const float excess = promise[g] * group.counts[g] / cells;
    promise[g] = excess / (1 + excess) * group.counts[g] / (group.counts[g] + tuning.few_counts);
  }
  return promise;
}

Components principal_components(const SparseRows& sample, const Dataset& data, const Moments& group,
                                const std::vector<float>& promise, std::uint64_t seed,
                                const Runner& runner) {
  const auto kernels = kernels::select<kernels::Mixture>(runner.instruction_set());
  const Standardised matrix(sample, data, group, runner);
  Panel loadings(sample.num_genes);
  Random random(seed, 0);
  for (std::size_t g = 0; g < loadings.size(); ++g) {
    const std::uint64_t bits = random.bits();
    for (unsigned k = 0; k < panel_width; ++k) {
      loadings[g][k] = promise[g] * (static_cast<float>((bits >> (4 * k)) & 15U) - 7.5F);
    }
  }
  for (int iteration = 0; iteration < tuning.dense_iterations + tuning.sparse_iterations;
       ++iteration) {
    runner.poll();
    Panel next(loadings.size());
    PanelRow noise{};
    matrix.project(loadings, matrix.centres(loadings), [&](auto cell, Row row, PanelRow& point) {
      for (int k = 0; k < panel_width; ++k) {
        noise[k] += matrix.weights[cell] * point[k] * point[k];
        point[k] *= matrix.weights[cell];
      }
      kernels.add_outer_product(floats(next), row.genes, row.values, row.size, point.data());
    });
    const bool sparse = iteration >= tuning.dense_iterations;
    for (float& variance : noise) variance *= sparse ? tuning.loading_threshold : 0;
    for (std::size_t g = 0; g < next.size(); ++g) {
      const float weight = sparse ? std::sqrt(std::sqrt(promise[g])) : std::sqrt(promise[g]);
      for (int k = 0; k < panel_width; ++k) {
        const float value = next[g][k];
        const float kept = 1 - noise[k] / (value * value + 1e-20F);
        next[g][k] = weight * value * (kept + std::abs(kept)) / 2;
      }
    }
    orthonormalise(next, sparse, kernels);
    loadings = std::move(next);
  }
  Components result{{}, matrix.weights, {}};
  const Panel centres = matrix.centres(loadings);
  const Panel shifts = matrix.shifts(loadings);
  matrix.project(loadings, centres, [&](auto cell, Row, PanelRow& point) {
    for (int k = 0; k < panel_width; ++k) {
      result.variances[k] += matrix.weights[cell] * point[k] * point[k] / group.size.cells;
      if (data.num_batches() > 0) {
        point[k] += centres[matrix.batch(cell)][k] - shifts[matrix.batch(cell)][k];
      }
    }
    result.points.push_back(point);
  });
  std::array<int, panel_width> order{};
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](int i, int j) { return result.variances[i] > result.variances[j]; });
  std::sort(result.variances.begin(), result.variances.end(), std::greater<>());
  for (PanelRow& point : result.points) {
    const PanelRow old = point;
    for (int k = 0; k < panel_width; ++k) point[k] = old[order[k]];
  }
  return result;
}

}  // namespace neurocensus
