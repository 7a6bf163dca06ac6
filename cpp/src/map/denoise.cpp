#include "map/denoise.hpp"

#include <Eigen/Core>
#include <algorithm>
#include <cmath>
#include <utility>

#include "factors/principal.hpp"
#include "kernels/dispatch.hpp"
#include "kernels/embedding.hpp"
#include "runtime/math.hpp"

namespace neurocensus::embedding {
namespace {

using Eigen::MatrixXd;
using Eigen::VectorXd;

constexpr double variance_floor = 0.2;  // Stops the weights from blowing up rare genes.
constexpr int max_group_axes = 200;
constexpr double min_group_size = 3;

/// The first `count` columns of a row-major table, as rows.
MatrixXd leading(const std::vector<float>& table, std::int64_t width, int count) {
  return Eigen::MatrixXf::Map(table.data(), width, length(table) / width)
      .topRows(count)
      .cast<double>();
}

std::vector<float> padded(const MatrixXd& rows, std::int64_t width) {
  std::vector<float> table(width * rows.cols());
  Eigen::MatrixXf::Map(table.data(), width, rows.cols()).topRows(rows.rows()) = rows.cast<float>();
  return table;
}

/// Components of the weighted sample within its groups, each shrunk by its share of noise.
MatrixXd within_axes(const CellBlock& sample, const Grouping& grouping, const VectorXd& weights,
                     double mean_variance, const SpaceOptions& options, const Runner& runner) {
  SparseRows rows = transform_cells(MemorySource(sample.counts), grouping.items, sample.depths,
                                    stabiliser(options.dispersion, options.pseudocount), runner);
  for (std::size_t i = 0; i < rows.values.size(); ++i) {
    rows.values[i] *= static_cast<float>(weights[rows.genes[i]]);
  }
  const int count = options.num_components;
  const PrincipalAxes components =
      principal_axes(rows, grouping.offsets, count, options.seed, runner);

  // Noise reaches the edge of the Marchenko-Pastur law, and no higher than a component left out.
  const double edge =
      1 + std::sqrt(static_cast<double>(rows.num_genes) / static_cast<double>(rows.num_cells()));
  const double noise = std::min(mean_variance * edge * edge, components.variances[count + 4]);
  MatrixXd axes = leading(components.axes, components.width, count);
  for (int d = 0; d < count; ++d) {
    const double variance = components.variances[d];
    axes.row(d) *= variance > noise ? std::sqrt(1 - noise / variance) : 0;
  }
  return axes;
}

/// The principal axes of the columns of `means`, which are centred, as combinations of them.
MatrixXd principal_shares(const MatrixXd& means, std::uint64_t seed, const Runner& runner) {
  const std::vector<std::int32_t> genes = sequence(means.rows());
  SparseRows rows{means.rows(), {0}, {}, {}};
  for (const auto& mean : means.colwise()) {
    rows.genes.insert(rows.genes.end(), genes.begin(), genes.end());
    for (const double value : mean) rows.values.push_back(static_cast<float>(value));
    rows.offsets.push_back(length(rows.values));
  }
  int count = static_cast<int>(std::clamp<std::int64_t>(means.cols() - 1, 0, max_group_axes));
  const PrincipalAxes found = principal_axes(rows, {0, means.cols()}, count, seed, runner);
  while (count > 0 && found.variances[count - 1] <= 1e-6 * found.variances[0] + 1e-12) --count;
  MatrixXd shares = leading(found.scores, found.width, count);
  for (int d = 0; d < count; ++d) {
    shares.row(d) /= found.variances[d] * static_cast<double>(means.cols());
  }
  return shares;
}

/// Puts the axes along which the groups differ before `axes`, from which their directions are
/// removed, and fills in what takes a cell out of its group. Returns the pulls.
MatrixXd add_group_axes(const GroupProfiles& profiles, const VectorXd& weights, MatrixXd& axes,
                        Projection& projection, std::uint64_t seed, const Runner& runner) {
  const std::int64_t num_groups = length(profiles.sizes);
  const auto sizes = Eigen::ArrayXd::Map(profiles.sizes.data(), num_groups);
  const VectorXd used = (sizes >= min_group_size).cast<double>();
  const MatrixXd means = MatrixXd::Map(profiles.sums.data(), weights.size(), num_groups) *
                         sizes.max(1.0).inverse().matrix().asDiagonal();
  const VectorXd centre = means.lazyProduct(used) / std::max(used.sum(), 1.0);
  const MatrixXd deviations = weights.asDiagonal() * (means.colwise() - centre) * used.asDiagonal();

  // Eigen's blocked products follow the processor's cache sizes, and round accordingly.
  const MatrixXd shares = principal_shares(deviations, seed, runner);
  const MatrixXd between = shares.lazyProduct(deviations.transpose());
  const MatrixXd overlaps = axes.lazyProduct(between.transpose());
  MatrixXd all(between.rows() + axes.rows(), axes.cols());
  all.topRows(between.rows()) = between;
  all.bottomRows(axes.rows()) = axes - overlaps.lazyProduct(between);
  MatrixXd pulls(all.rows(), num_groups);
  pulls.topRows(between.rows()) = shares;
  pulls.bottomRows(axes.rows()) = -overlaps.lazyProduct(shares);
  axes = std::move(all);

  const VectorXd squares = weights.cwiseAbs2();
  projection.weights = padded(squares, squares.size());
  projection.anchors = padded(means.colwise() + centre, means.rows());
  for (const auto& mean : means.colwise()) {
    projection.bases.push_back(mean.dot(squares.cwiseProduct(centre)));
  }
  return pulls * (used.array() / (sizes - 1).max(1.0)).matrix().asDiagonal();
}

/// Sets the centre from the sample and, with groups, the slope on ln depth within them.
void fit_offsets(const CellBlock& sample, const Grouping& grouping, const Transform& transform,
                 Projection& projection, const Runner& runner) {
  projection.centre.assign(projection.count, 0);
  projection.slopes.assign(projection.count, 0);
  const std::vector<float> values = project(projection, transform, sample, runner);
  const auto points = Eigen::MatrixXf::Map(values.data(), projection.count, length(sample.depths));
  VectorXd sums = VectorXd::Zero(projection.count);
  VectorXd products = sums;
  double total = 0;
  double squares = 1;  // Keeps the slope finite when depths are equal.
  for (std::int64_t k = 0; k < grouping.num_groups(); ++k) {
    double sum = 0;
    for (std::int64_t i = grouping.offsets[k]; i < grouping.offsets[k + 1]; ++i) {
      sum += portable::log(sample.depths[grouping.items[i]]);
    }
    total += sum;
    for (std::int64_t i = grouping.offsets[k]; i < grouping.offsets[k + 1]; ++i) {
      const std::int32_t cell = grouping.items[i];
      const double excess =
          portable::log(sample.depths[cell]) - sum / static_cast<double>(grouping.size(k));
      sums += points.col(cell).cast<double>();
      products += excess * points.col(cell).cast<double>();
      squares += excess * excess;
    }
  }
  const VectorXd slopes = products * (projection.pulls.empty() ? 0 : 1 / squares);
  projection.slopes = padded(slopes, projection.count);
  projection.centre =
      padded((sums - total * slopes) / static_cast<double>(points.cols()), projection.count);
}

double overlap(const Projection& projection, Row cell, std::int32_t group) {
  const float* anchor = &projection.anchors[group * length(projection.weights)];
  double sum = projection.bases[group];
  for (std::int64_t i = 0; i < cell.size; ++i) {
    const std::int32_t gene = cell.genes[i];
    sum += projection.weights[gene] * cell.values[i] * (cell.values[i] - anchor[gene]);
  }
  return sum;
}

}  // namespace

std::vector<float> project(const Projection& projection, const Transform& transform,
                           const CellBlock& cells, const Runner& runner) {
  const auto kernel = kernels::select<kernels::Embedding>(runner.instruction_set());
  const std::vector<std::int32_t> groups = checked_groups(cells);
  const std::int64_t num_genes = cells.counts.num_genes;
  const std::int64_t width = projection.width;
  std::vector<float> points(cells.counts.num_cells * projection.count);
  std::vector<std::vector<float>> scratch(runner.num_threads(),
                                          std::vector<float>(num_genes + width));
  const auto place = [&](std::int64_t cell, Row row, int thread) {
    float* scores = scratch[thread].data() + num_genes;
    transform_row(row, cells.depths[cell], transform, scratch[thread].data());
    row.values = scratch[thread].data();
    kernel.combine_rows(row.genes, row.values, row.size, projection.axes.data(), width, scores);
    if (const std::int32_t group = groups[cell]; group >= 0 && !projection.pulls.empty()) {
      require(group < length(projection.bases), "A cell's group has no profile.");
      const auto own = static_cast<float>(overlap(projection, row, group));
      for (int d = 0; d < projection.count; ++d) {
        scores[d] -= own * projection.pulls[group * width + d];
      }
    }
    const auto log_depth = static_cast<float>(portable::log(cells.depths[cell]));
    for (int d = 0; d < projection.count; ++d) {
      points[cell * projection.count + d] =
          scores[d] - projection.centre[d] - log_depth * projection.slopes[d];
    }
  };
  for_cells(MemorySource(cells.counts), sequence(cells.counts.num_cells), runner, place);
  return points;
}

Projection plain_projection(const CellBlock& sample, const Transform& transform,
                            const SpaceOptions& options, const Runner& runner) {
  const std::int64_t size = sample.counts.num_cells;
  PrincipalAxes components =
      principal_axes(transform_cells(MemorySource(sample.counts), sequence(size), sample.depths,
                                     transform, runner),
                     {0, size}, options.num_components, options.seed, runner);
  Projection projection;
  projection.count = options.num_components;
  projection.width = components.width;
  projection.axes = std::move(components.axes);
  projection.centre = std::move(components.centre);
  projection.slopes.resize(projection.count);
  return projection;
}

Projection denoising_projection(const CellBlock& sample, const GroupProfiles* profiles,
                                const SpaceOptions& options, const Runner& runner) {
  // Genes differ in dispersion, so each is brought towards unit variance.
  const Transform transform = stabiliser(options.dispersion, options.pseudocount);
  const ColumnMoments moments =
      column_moments(MemorySource(sample.counts), sample.depths, transform, runner);
  const auto variances = Eigen::ArrayXd::Map(moments.variances.data(), sample.counts.num_genes);
  const VectorXd weights = (variances + variance_floor).sqrt().inverse();

  // Cells with no group are centred together, as the first.
  std::vector<std::int32_t> labels = checked_groups(sample);
  for (std::int32_t& label : labels) label = profiles == nullptr ? 0 : std::max(label, -1) + 1;
  const Grouping grouping(labels, profiles == nullptr ? 1 : 1 + length(profiles->sizes));
  MatrixXd axes = within_axes(sample, grouping, weights,
                              (variances / (variances + variance_floor)).mean(), options, runner);

  Projection projection;
  MatrixXd pulls(axes.rows(), 0);
  if (profiles != nullptr) {
    pulls = add_group_axes(*profiles, weights, axes, projection, options.seed, runner);
  }
  projection.count = static_cast<int>(axes.rows());
  projection.width = round_up(projection.count, kernels::padding);
  projection.axes = padded(axes * weights.asDiagonal(), projection.width);
  projection.pulls = padded(pulls, projection.width);
  fit_offsets(sample, grouping, transform, projection, runner);
  return projection;
}

}  // namespace neurocensus::embedding
