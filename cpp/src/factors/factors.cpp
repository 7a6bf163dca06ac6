#include "neurocensus/factors.hpp"

#include <Eigen/Eigenvalues>
#include <algorithm>
#include <cmath>
#include <numeric>

#include "factors/principal.hpp"
#include "factors/regression.hpp"
#include "runtime/math.hpp"

namespace neurocensus {

extern const Pass::Kind expression_pass;
extern const Pass::Kind factors_pass;

namespace factors {
namespace {

using Eigen::MatrixXd;

constexpr int max_factors = 100;
constexpr int scoring_steps = 30;
constexpr std::int64_t cells_per_group = 100;
/// The article's rule for an expressed gene, and the fewest genes to fit.
constexpr float strong_count = 5;
constexpr double min_strong_cells = 10;
constexpr std::int64_t min_genes = 100;

void check(const FactorOptions& options) {
  require(options.num_factors >= 1 && options.num_factors <= max_factors,
          "The number of factors must be between 1 and 100.");
  check_dispersion(options.dispersion);
  require(options.penalty >= 1e-3 && options.penalty <= 1e9,
          "penalty must be between 0.001 and 1e9.");
  require(options.max_iterations >= 1, "There must be at least one iteration.");
  require(options.tolerance >= 0, "tolerance must not be negative.");
}

std::vector<std::int32_t> required_groups(const CellBlock& cells) {
  std::vector<std::int32_t> groups = checked_groups(cells);
  require(std::all_of(groups.begin(), groups.end(), [](std::int32_t k) { return k >= 0; }),
          "Every cell must have a group, numbered from 0.");
  return groups;
}

/// Rotates the rows of both alike, so that those of the first are orthogonal, longest first.
void orthogonalise(Eigen::Ref<MatrixXd> first, Eigen::Ref<MatrixXd> second) {
  // Eigen's blocked products follow the processor's cache sizes, and round accordingly.
  const Eigen::SelfAdjointEigenSolver<MatrixXd> solver(first.lazyProduct(first.transpose()).eval());
  const MatrixXd rotation = solver.eigenvectors().rowwise().reverse().transpose();
  first = rotation.lazyProduct(first).eval();
  second = rotation.lazyProduct(second).eval();
}

/// Regresses cells on the weights of a model.
class CellFitter {
 public:
  CellFitter(const FactorModel& model, const Runner& runner)
      : runs_{0, round_up(model.num_genes, kernels::Factors::padding)},
        weights_(Eigen::MatrixXf::Zero(runs_[1], model.options.num_factors)),
        offsets_(Eigen::MatrixXf::Constant(runs_[1], model.num_groups, absent)),
        regressions_(runner.num_threads(), Regression(model.options, runner.instruction_set())) {
    const auto by_gene = [&](const std::vector<double>& table, std::int64_t width) {
      return MatrixXd::Map(table.data(), width, model.num_genes).transpose().cast<float>().eval();
    };
    weights_.topRows(model.num_genes) = by_gene(model.weights, weights_.cols());
    offsets_.topRows(model.num_genes) = by_gene(model.intercepts, model.num_groups);
  }

  double improve(Row counts, std::int32_t group, int max_steps, double* factors, int thread) {
    Eigen::Matrix<double, 1, 1> intercept(0.0);
    auto slopes = Eigen::VectorXd::Map(factors, weights_.cols());
    const Design design{offsets_.col(group).data(), &weights_, &runs_, false};
    return regressions_[thread].improve(design, counts, max_steps, intercept, slopes);
  }

 private:
  std::vector<std::int64_t> runs_;
  Eigen::MatrixXf weights_;
  Eigen::MatrixXf offsets_;
  std::vector<Regression> regressions_;
};

/// The alternating fit. Cells are held in order of their group.
class Fit {
 public:
  Fit(const CellBlock& cells, const FactorOptions& options, const Runner& runner)
      : runner_(runner),
        groups_(required_groups(cells)),
        grouping_(groups_, 1 + std::int64_t{*std::max_element(groups_.begin(), groups_.end())}),
        model_{options, cells.counts.num_genes, grouping_.num_groups(), {}, {}} {
    const MemorySource reader(cells.counts);
    start_factors(reader, cells.depths);
    by_cell_ = transform_cells(reader, grouping_.items, cells.depths, unchanged, runner);
    lay_out_cells();
    start_intercepts();
  }

  LatentFactors run() {
    const FactorOptions& options = model_.options;
    LatentFactors result;
    result.genes = sequence(model_.num_genes);
    for (int iteration = 0; iteration < options.max_iterations && !result.converged; ++iteration) {
      runner_.report("Fitting latent factors", iteration, 0);
      improve_genes();
      const double likelihood = improve_cells();
      rebalance();
      const double objective =
          likelihood - options.penalty * (weights().squaredNorm() + factors_.squaredNorm());
      if (iteration > 0) {
        const double gain = objective - result.objective.back();
        result.converged = gain <= options.tolerance * static_cast<double>(size());
        if (gain < 0) break;  // Only rounding is left; the iteration before stands.
      }
      result.objective.push_back(objective);
      result.model = model_;
      result.factors.resize(factors_.size());
      auto given = MatrixXd::Map(result.factors.data(), factors_.rows(), size());
      given(Eigen::all, grouping_.items) = factors_;
    }
    return result;
  }

 private:
  [[nodiscard]] std::int64_t size() const { return length(groups_); }
  Eigen::Map<MatrixXd> weights() {
    return {model_.weights.data(), model_.options.num_factors, model_.num_genes};
  }
  Eigen::Map<MatrixXd> intercepts() {
    return {model_.intercepts.data(), model_.num_groups, model_.num_genes};
  }

  /// Principal components of ln(x + r), which is ln(1 + x/r) and a constant.
  void start_factors(const MemorySource& reader, const std::vector<double>& depths) {
    const FactorOptions& options = model_.options;
    const auto logarithm = [&](double x) { return portable::log(1 + x / options.dispersion); };
    const PrincipalAxes components =
        principal_axes(transform_cells(reader, grouping_.items, depths, logarithm, runner_),
                       grouping_.offsets, options.num_factors, options.seed, runner_);
    const auto leading = [&](const std::vector<float>& table) {
      return Eigen::MatrixXf::Map(table.data(), components.width, length(table) / components.width)
          .topRows(options.num_factors)
          .cast<double>()
          .eval();
    };
    factors_ = leading(components.scores);
    model_.weights.resize(model_.num_genes * options.num_factors);
    model_.intercepts.resize(model_.num_genes * model_.num_groups);
    weights() = leading(components.axes);
    rebalance();
  }

  /// Gives each cell its place among a gene's observations, where each group's run is padded.
  void lay_out_cells() {
    for (std::int64_t k = 0; k < model_.num_groups; ++k) {
      runs_.push_back(runs_.back() + round_up(grouping_.size(k), kernels::Factors::padding));
      offsets_.resize(runs_.back(), absent);
      for (std::int64_t i = 0; i < grouping_.size(k); ++i) {
        places_.push_back(static_cast<std::int32_t>(runs_[k] + i));
        offsets_[places_.back()] = 0;
      }
    }
    by_gene_ = transposed(by_cell_);
    for (std::int32_t& cell : by_gene_.genes) cell = places_[cell];
  }

  void start_intercepts() {
    intercepts().setConstant(1e-4);
    for (std::int64_t k = 0; k < model_.num_groups; ++k) {
      for (std::int64_t i = grouping_.offsets[k]; i < grouping_.offsets[k + 1]; ++i) {
        const Row row = by_cell_.row(i);
        for (std::int64_t j = 0; j < row.size; ++j) intercepts()(k, row.genes[j]) += row.values[j];
      }
      intercepts().row(k) /= static_cast<double>(grouping_.size(k) + 1) * model_.options.dispersion;
    }
    for (double& intercept : model_.intercepts) intercept = portable::log(intercept);
  }

  void improve_genes() {
    Eigen::MatrixXf predictors = Eigen::MatrixXf::Zero(runs_.back(), factors_.rows());
    predictors(places_, Eigen::all) = factors_.transpose().cast<float>();
    const Design design{offsets_.data(), &predictors, &runs_, true};
    std::vector regressions(runner_.num_threads(),
                            Regression(model_.options, runner_.instruction_set()));
    runner_.for_ranges(model_.num_genes, 8, [&](std::int64_t begin, std::int64_t end, int thread) {
      for (std::int64_t gene = begin; gene < end; ++gene) {
        regressions[thread].improve(design, by_gene_.row(gene), 1, intercepts().col(gene),
                                    weights().col(gene));
      }
    });
  }

  /// Returns the log-likelihood, without the penalty.
  double improve_cells() {
    CellFitter fitter(model_, runner_);
    std::vector<double> terms(size());
    runner_.for_ranges(size(), 64, [&](std::int64_t begin, std::int64_t end, int thread) {
      for (std::int64_t i = begin; i < end; ++i) {
        terms[i] = fitter.improve(by_cell_.row(i), groups_[grouping_.items[i]], 1,
                                  factors_.col(i).data(), thread);
      }
    });
    return std::accumulate(terms.begin(), terms.end(), 0.0) +
           model_.options.penalty * factors_.squaredNorm();
  }

  /// Moves to the W, F and b of least penalty among those that give the same eta: F is centred,
  /// and W'F is split evenly by its singular values. Alternating steps would take long to do so.
  void rebalance() {
    for (std::int64_t k = 0; k < model_.num_groups; ++k) {
      if (grouping_.size(k) == 0) continue;
      auto group = factors_.middleCols(grouping_.offsets[k], grouping_.size(k));
      const Eigen::VectorXd mean = group.rowwise().mean();
      group.colwise() -= mean;
      intercepts().row(k) += mean.transpose().lazyProduct(weights());
    }
    orthogonalise(factors_, weights());
    rescale([](double, double) { return 1.0; });
    orthogonalise(weights(), factors_);
    rescale([](double factor, double weight) { return std::sqrt(factor * weight); });
    for (Eigen::Index f = 0; f < factors_.rows(); ++f) {
      if (weights().row(f).array().cube().sum() >= 0) continue;
      weights().row(f) *= -1;
      factors_.row(f) *= -1;
    }
  }

  /// Gives each factor the length `wanted(its length, that of its weights)`; the weights make up.
  template <class Wanted>
  void rescale(const Wanted& wanted) {
    for (Eigen::Index f = 0; f < factors_.rows(); ++f) {
      const double factor = factors_.row(f).norm();
      const double weight = weights().row(f).norm();
      const bool vanished = factor * weight < 1e-9;
      factors_.row(f) *= vanished ? 0 : wanted(factor, weight) / factor;
      weights().row(f) *= vanished ? 0 : factor / wanted(factor, weight);
    }
  }

  const Runner& runner_;
  std::vector<std::int32_t> groups_;
  Grouping grouping_;
  FactorModel model_;
  MatrixXd factors_;  ///< Factors x cells.
  SparseRows by_cell_;
  SparseRows by_gene_;
  std::vector<std::int64_t> runs_{0};
  std::vector<std::int32_t> places_;
  std::vector<float> offsets_;
};

/// For each gene, the cells where it is strong, and its total.
void add_expression(Row row, double /*depth*/, float* /*room*/, double* sums) {
  for (std::int64_t i = 0; i < row.size; ++i) {
    sums[2 * row.genes[i]] += row.values[i] >= strong_count ? 1 : 0;
    sums[2 * row.genes[i] + 1] += rounded<16>(row.values[i]);
  }
}

std::vector<std::int32_t> expressed_genes(ScaledCells cells, const Runner& runner) {
  cells.groups.assign(cells.size(), 0);
  const std::vector<double> sums = cells.sums(expression_pass, {}, runner)[0];
  const auto rank = [&](std::int32_t g) {
    return std::pair(sums[2 * g] >= min_strong_cells, sums[2 * g + 1]);
  };
  std::vector<std::int32_t> order = sequence(length(cells.genes));
  std::stable_sort(order.begin(), order.end(), [&](auto i, auto j) { return rank(i) > rank(j); });
  std::vector<std::int32_t> genes;
  for (const std::int32_t g : order) {
    const auto [strong, total] = rank(g);
    if (strong || (total > 0 && length(genes) < min_genes)) genes.push_back(cells.genes[g]);
  }
  return genes;
}

Arrays tables_of(const FactorModel& model) {
  Arrays tables{{"weights", model.weights}, {"intercepts", model.intercepts}};
  tables.put<double>("numbers", {model.options.dispersion, model.options.penalty});
  tables.put<std::int64_t>("sizes", {model.options.num_factors, model.num_genes, model.num_groups});
  return tables;
}

Pass::Work prepare_scores(const Arrays& tables, const Runner& /*runner*/) {
  const auto& numbers = tables.get<double>("numbers");
  const auto& sizes = tables.get<std::int64_t>("sizes");
  const FactorModel model{{static_cast<int>(sizes[0]), numbers[0], numbers[1]},
                          sizes[1],
                          sizes[2],
                          tables.get<double>("intercepts"),
                          tables.get<double>("weights")};
  return for_blocks(tables, sizes[0], [model](const CellBlock& block, const Execution& execution) {
    const std::vector<double> scores = score_factors(model, block, execution);
    return std::vector<float>(scores.begin(), scores.end());
  });
}

Pass::Work prepare_expression(const Arrays& tables, const Runner& /*runner*/) {
  return for_terms(tables, 2, add_expression);
}

}  // namespace
}  // namespace factors

const Pass::Kind expression_pass{"expression", factors::prepare_expression};
const Pass::Kind factors_pass{"factors", factors::prepare_scores};

LatentFactors latent_factors(const CountSource& counts, const std::vector<std::int32_t>& groups,
                             const Design& design, const FactorOptions& options,
                             const FactorSample& sample, const Execution& execution) {
  factors::check(options);
  require(sample.max_cells >= 0 && sample.max_counts >= 0,
          "max_cells and max_counts must not be negative.");
  const Runner runner(execution);
  ScaledCells cells =
      scaled_by_totals(counts, with_groups_only(design, groups), groups, sample.totals, runner);
  std::int64_t count = sample.max_cells == 0 ? cells.size() : sample.max_cells;
  if (sample.max_counts > 0) count = cells.affordable(count, sample.max_counts, runner);
  const CellList fitted = draw_groups(cells.groups, count, factors::cells_per_group, options.seed);
  cells.genes =
      sample.genes.empty() ? factors::expressed_genes(cells.subset(fitted), runner) : sample.genes;
  std::sort(cells.genes.begin(), cells.genes.end());
  const ScaledCells part = cells.subset(fitted);
  const SparseRows rows = part.fetch(runner);
  LatentFactors result = fit_factors(part.block(rows), options, execution);
  result.genes = cells.genes;
  result.factors = part.for_all_cells(result.factors);

  const CellList all = sequence<std::int64_t>(cells.size());
  CellList others;
  std::set_difference(all.begin(), all.end(), fitted.begin(), fitted.end(),
                      std::back_inserter(others));
  runner.report("Scoring cells on the factors", 0, 0);
  const auto scores =
      cells.subset(others).outputs(factors_pass, factors::tables_of(result.model), runner);
  const std::int64_t width = options.num_factors;
  for (std::int64_t i = 0; i < length(scores); ++i) {
    result.factors[cells.cells[others[i / width]] * width + i % width] = scores[i];
  }
  return result;
}

LatentFactors fit_factors(const CellBlock& cells, const FactorOptions& options,
                          const Execution& execution) {
  factors::check(options);
  require(cells.counts.num_cells > 0 && cells.counts.num_genes > 0,
          "Latent factors need at least one cell and one gene.");
  const Runner runner(execution);
  return factors::Fit(cells, options, runner).run();
}

std::vector<double> score_factors(const FactorModel& model, const CellBlock& cells,
                                  const Execution& execution) {
  const FactorOptions& options = model.options;
  factors::check(options);
  const std::vector<std::int32_t> groups = factors::required_groups(cells);
  require(length(model.weights) == model.num_genes * options.num_factors &&
              length(model.intercepts) == model.num_genes * model.num_groups,
          "The model's tables do not match its numbers of genes, factors and groups.");
  require(
      cells.counts.num_genes == model.num_genes &&
          std::all_of(groups.begin(), groups.end(), [&](auto k) { return k < model.num_groups; }),
      "The cells must have the model's genes and groups.");

  const Runner runner(execution);
  factors::CellFitter fitter(model, runner);
  std::vector<double> result(groups.size() * options.num_factors);
  std::vector<std::vector<float>> scaled(runner.num_threads(), std::vector<float>(model.num_genes));
  const auto score = [&](std::int64_t cell, Row row, int thread) {
    transform_row(row, cells.depths[cell], unchanged, scaled[thread].data());
    row.values = scaled[thread].data();
    fitter.improve(row, groups[cell], factors::scoring_steps, &result[cell * options.num_factors],
                   thread);
  };
  for_cells(MemorySource(cells.counts), sequence(cells.counts.num_cells), runner, score);
  return result;
}

}  // namespace neurocensus
