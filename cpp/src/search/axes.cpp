#include "search/axes.hpp"

#include <Eigen/Eigenvalues>
#include <algorithm>
#include <cmath>

#include "counts/genes.hpp"
#include "runtime/cholesky.hpp"
#include "runtime/random.hpp"
#include "search/tuning.hpp"
#include "search/variability.hpp"

namespace neurocensus {
namespace {

SparseRows take_roots(const Roots& roots, const SparseRows& sample, const Cells& cells,
                      const Runner& runner) {
  const std::int64_t count = sample.num_cells();
  std::vector<SparseRows> parts((count + chunk_cells - 1) / chunk_cells);
  runner.for_ranges(count, chunk_cells, [&](std::int64_t begin, std::int64_t end, int) {
    SparseRows& part = parts[begin / chunk_cells];
    RootTaker taker(runner);
    for (auto cell = begin; cell < end; ++cell) {
      const Row row = taker.take(roots, sample.row(cell), cells.depths[cell]);
      part.genes.insert(part.genes.end(), row.genes, row.genes + row.size);
      part.values.insert(part.values.end(), row.values, row.values + row.size);
      part.offsets.push_back(length(part.genes));
    }
  });
  SparseRows rows = std::move(parts[0]);
  rows.num_genes = length(roots.lifts);
  for (std::size_t i = 1; i < parts.size(); ++i) {
    for (std::size_t j = 1; j < parts[i].offsets.size(); ++j) {
      rows.offsets.push_back(length(rows.genes) + parts[i].offsets[j]);
    }
    rows.genes.insert(rows.genes.end(), parts[i].genes.begin(), parts[i].genes.end());
    rows.values.insert(rows.values.end(), parts[i].values.begin(), parts[i].values.end());
  }
  return rows;
}

/// The largest variance that independent genes would give an axis (Marchenko and Pastur).
double chance_variance(const std::vector<float>& weights, std::int64_t num_cells) {
  double squares = 0;
  double fourths = 0;
  for (const double weight : weights) {
    squares += weight * weight;
    fourths += weight * weight * weight * weight;
  }
  const double root =
      std::sqrt(fourths / squares) + std::sqrt(squares / static_cast<double>(num_cells));
  return root * root;
}

/// Subspace iteration on a sample's roots.
class Fit {
 public:
  Fit(const SparseRows& sample, const Cells& cells, const Dataset& data, const Runner& runner)
      : sample_(&sample),
        cells_(&cells),
        runner_(&runner),
        quantum_(data.quantum),
        kernels_(kernels::select<kernels::Points>(runner.instruction_set())),
        plan_(cells),
        all_(sample, plan_, data, runner),
        centred_(cells.depths.size()) {}

  /// Fits to the most variable genes. Returns whether any axis is beyond chance.
  bool start() {
    const auto chosen = strongest(all_.promise, -1.0F,
                                  static_cast<std::ptrdiff_t>(std::min(
                                      tuning.max_genes, tuning.min_genes + length(centred_))));
    if (chosen.size() < 2) return false;
    const auto weights = pick(all_.weights, chosen);
    PointList directions(weights.size());
    for (std::size_t g = 0; g < weights.size(); ++g) {
      Random random(0, g);
      for (float& value : directions[g]) {
        value = weights[g] * static_cast<float>(random.uniform() - 0.5);
      }
    }
    use(chosen, weights);
    place(std::move(directions));
    improve(static_cast<int>(tuning.iterations));
    const double chance = chance_variance(weights, length(centred_));
    if (variances_[0] < tuning.first_axis * chance) return false;
    while (axes_.real < point_width && variances_[axes_.real] > tuning.real_axis * chance) {
      ++axes_.real;
    }
    return true;
  }

  /// Fits again, to those of all the genes that follow the real axes. Close relatives differ in
  /// many genes that hardly vary more for it, and the rest only add noise.
  void sharpen() {
    const std::vector<float> chi2 = following();
    const auto chance =
        static_cast<float>(axes_.real + tuning.follower_errors * std::sqrt(2.0 * axes_.real));
    const auto chosen = strongest(chi2, chance, static_cast<std::ptrdiff_t>(tuning.max_genes));
    if (chosen.size() < 2) return;
    std::vector<float> weights;
    for (const std::int32_t g : chosen) weights.push_back(std::sqrt(1 - chance / chi2[g]));
    use(chosen, weights);
    improve(2);
  }

  /// Each axis counts by the share of its variance that is not noise, for which the weakest stands.
  Axes finish() {
    int rank = 0;
    while (rank < point_width && variances_[rank] > 1e-5F * variances_[0]) ++rank;
    const float noise = rank > 8 ? variances_[rank - 1] : 0;
    axes_.count = static_cast<int>(std::min<std::int64_t>(rank, 2 + length(centred_) / 8));
    Point stretch{};
    for (int k = 0; k < axes_.count; ++k) {
      stretch[k] = std::sqrt(std::max(1 - noise / variances_[k], 0.01F));
    }
    for (Point& loading : axes_.loadings) loading.scale(stretch);
    axes_.centre.scale(stretch);
    // Exactly as for a cell outside the sample.
    axes_.points = std::move(centred_);
    runner_->for_ranges(length(axes_.points), chunk_cells,
                        [&](std::int64_t begin, std::int64_t end, int) {
                          for (auto cell = begin; cell < end; ++cell) {
                            axes_.points[cell] = project(cell) - axes_.centre;
                          }
                        });
    return std::move(axes_);
  }

 private:
  /// Takes these genes, each scaled to its weight in standard deviations.
  void use(const std::vector<std::int32_t>& chosen, const std::vector<float>& weights) {
    axes_.roots = all_.roots(chosen, plan_.usual_depth, quantum_);
    axes_.rows = take_roots(axes_.roots, *sample_, *cells_, *runner_);
    const GeneSpread spread =
        measure_spread(plan_, length(chosen), *runner_, [&](std::int32_t cell, float* sums) {
          const Row row = axes_.rows.row(cell);
          for (std::int64_t i = 0; i < row.size; ++i) {
            const float term = plan_.weights[cell] * row.values[i];
            sums[4 * row.genes[i]] += term * row.values[i];
            sums[4 * row.genes[i] + 1] += term;
          }
        });
    axes_.deviations.clear();
    scales_.clear();
    for (std::size_t g = 0; g < chosen.size(); ++g) {
      axes_.deviations.push_back(std::sqrt(spread.variances[g] + 1e-4F * spread.means[g] + 1e-12F));
      scales_.push_back(weights[g] / axes_.deviations[g]);
    }
  }

  /// Takes the genes' covariances with the cells' places as better directions, a number of times,
  /// and leaves the cells on their principal axes.
  void improve(int iterations) {
    for (int i = 0; i < iterations; ++i) place(as_directions(covariances()));
    const PointList gram = products(centred_, plan_.weights);
    const Eigen::SelfAdjointEigenSolver<Eigen::MatrixXd> solver(
        Eigen::Map<const Eigen::MatrixXf>(floats(gram), point_width, point_width).cast<double>());
    PointList rotation(point_width);
    for (int k = 0; k < point_width; ++k) {
      const int source = point_width - 1 - k;
      variances_[k] =
          static_cast<float>(std::max(solver.eigenvalues()[source], 0.0) / length(centred_));
      for (int j = 0; j < point_width; ++j) {
        rotation[j][k] = static_cast<float>(solver.eigenvectors()(j, source));
      }
    }
    rotate(axes_.loadings, rotation);
    rotate(centred_, rotation);
    kernels_.multiply(floats(rotation), Point(axes_.centre).data(), point_width,
                      axes_.centre.data());
  }

  [[nodiscard]] Point project(std::int64_t cell) const {
    const Row row = axes_.rows.row(cell);
    Point point;
    kernels_.project(floats(axes_.loadings), row.genes, row.values, row.size, point.data());
    return point;
  }

  /// Places the cells along the directions, about the mean of their batch.
  void place(PointList directions) {
    axes_.loadings = std::move(directions);
    for (std::size_t g = 0; g < scales_.size(); ++g) axes_.loadings[g].scale(scales_[g]);
    PointList sums(plan_.chunks.size());
    runner_->for_each(length(sums), [&](std::int64_t i, int) {
      for (const std::int32_t cell : plan_.chunks[i].cells) {
        sums[i].add(centred_[cell] = project(cell), plan_.weights[cell]);
      }
    });
    PointList means(plan_.batch_weights.size());
    axes_.centre = {};
    for (std::size_t i = 0; i < sums.size(); ++i) {
      const std::int32_t batch = plan_.chunks[i].batch;
      means[batch].add(sums[i], static_cast<float>(1 / plan_.batch_weights[batch]));
      axes_.centre.add(sums[i], 1 / static_cast<float>(centred_.size()));
    }
    for (const Plan::Chunk& chunk : plan_.chunks) {
      for (const std::int32_t cell : chunk.cells) centred_[cell].add(means[chunk.batch], -1);
    }
  }

  /// Adds up `add(cell, its weighted place, table)` over the cells, `step` of them to a table.
  template <class Add>
  [[nodiscard]] PointList sum_over_cells(std::int64_t rows, std::int64_t step,
                                         const Add& add) const {
    const std::int64_t count = length(centred_);
    std::vector<PointList> parts((count + step - 1) / step);
    runner_->for_ranges(count, step, [&](std::int64_t begin, std::int64_t end, int) {
      PointList& part = parts[begin / step];
      part.resize(rows);
      for (auto cell = begin; cell < end; ++cell) {
        Point weighted = centred_[cell];
        weighted.scale(plan_.weights[cell] / static_cast<float>(count));
        add(cell, weighted.data(), floats(part));
      }
    });
    for (std::size_t i = 1; i < parts.size(); ++i) {
      for (std::int64_t g = 0; g < rows; ++g) parts[0][g].add(parts[i][g]);
    }
    return std::move(parts[0]);
  }

  /// Each chosen gene's covariance with the cells' places.
  [[nodiscard]] PointList covariances() const {
    return sum_over_cells(length(scales_), chunk_cells,
                          [&](std::int64_t cell, const float* place, float* table) {
                            const Row row = axes_.rows.row(cell);
                            kernels_.accumulate(table, row.genes, row.values, row.size, place);
                          });
  }

  /// Every gene's chi-squared for following the real axes, which are taken half a point at a time.
  [[nodiscard]] std::vector<float> following() const {
    constexpr int half = point_width / 2;
    std::vector<float> lifts(sample_->num_genes);
    for (std::size_t g = 0; g < lifts.size(); ++g) {
      lifts[g] = Roots::lift / (all_.spread.means[g] + Roots::lift);
    }
    std::vector<float> chi2(lifts.size());
    for (int first = 0; first < axes_.real; first += half) {
      const PointList sums = sum_over_cells(
          (length(lifts) + 1) / 2, 3 * chunk_cells,
          [&](std::int64_t cell, const float* place, float* table) {
            const Row row = sample_->row(cell);
            const float inverse = 1 / plan_.sizes[cell];
            kernels_.accumulate_roots(table, lifts.data(), row.genes, row.values, row.size,
                                      inverse / quantum_, inverse - 1, place + first);
          });
      std::array<float, half> inverses{};
      for (int k = 0; k < half && first + k < axes_.real; ++k) {
        inverses[k] = static_cast<float>(centred_.size()) / variances_[first + k];
      }
      for (std::size_t g = 0; g < chi2.size(); ++g) {
        if (all_.weights[g] == 0) continue;
        const float* own = floats(sums) + g * half;
        std::array<float, 4> lanes{};
        for (int k = 0; k < half; ++k) lanes[k % 4] += own[k] * own[k] * inverses[k];
        chi2[g] += ((lanes[0] + lanes[1]) + (lanes[2] + lanes[3])) / all_.spread.variances[g];
      }
    }
    return chi2;
  }

  /// Covariances as orthogonal columns of unit length. Those that depend on the others vanish.
  [[nodiscard]] PointList as_directions(PointList rows) const {
    for (std::size_t g = 0; g < scales_.size(); ++g) rows[g].scale(scales_[g]);
    const PointList gram = products(rows, {});
    const Cholesky root({point_width, {floats(gram), floats(gram) + point_width * point_width}});
    rotate(rows, as_points(root.whitening(point_width)));
    return rows;
  }

  [[nodiscard]] PointList products(const PointList& rows, const std::vector<float>& weights) const {
    static const auto columns = sequence(point_width);
    PointList gram(point_width);
    for (std::size_t i = 0; i < rows.size(); ++i) {
      Point weighted = rows[i];
      if (!weights.empty()) weighted.scale(weights[i]);
      kernels_.accumulate(floats(gram), columns.data(), rows[i].data(), point_width,
                          weighted.data());
    }
    return gram;
  }

  void rotate(PointList& rows, const PointList& rotation) const {
    for (Point& row : rows) {
      kernels_.multiply(floats(rotation), Point(row).data(), point_width, row.data());
    }
  }

  const SparseRows* sample_;
  const Cells* cells_;
  const Runner* runner_;
  float quantum_;
  kernels::Points kernels_;
  Plan plan_;
  Variability all_;
  PointList centred_;
  Point variances_{};  ///< Within batches, falling.
  std::vector<float> scales_;
  Axes axes_;
};

}  // namespace

Axes fit_axes(const SparseRows& sample, const Cells& cells, const Dataset& data,
              const Runner& runner) {
  Fit fit(sample, cells, data, runner);
  if (!fit.start()) return {};
  fit.sharpen();
  return fit.finish();
}

}  // namespace neurocensus
