#include "factors/regression.hpp"

#include <Eigen/Cholesky>
#include <algorithm>

#include "kernels/dispatch.hpp"

namespace neurocensus::factors {
namespace {

constexpr double least_gain = 1e-7;       // In nats. Rounding hides anything smaller.
constexpr double least_curvature = 1e-3;  // Slows the intercept of a gene that a group lacks.
constexpr double max_step = 3;
constexpr int max_halvings = 12;

}  // namespace

Regression::Regression(const FactorOptions& options, InstructionSet set)
    : kernel_(kernels::select<kernels::Factors>(set)),
      dispersion_(static_cast<float>(options.dispersion)),
      penalty_(options.penalty) {}

double Regression::improve(const Design& design, Row counts, int max_steps,
                           Eigen::Ref<Eigen::VectorXd> intercepts,
                           Eigen::Ref<Eigen::VectorXd> slopes) {
  counts_.assign(design.runs->back(), 0);
  for (auto* values : {&etas_, &residuals_, &curvatures_}) values->resize(counts_.size());
  for (std::int64_t i = 0; i < counts.size; ++i) counts_[counts.genes[i]] = counts.values[i];

  intercepts_ = intercepts;
  slopes_ = slopes;
  double best = evaluate(design, intercepts_, slopes_);
  for (int step = 0; step < max_steps; ++step) {
    const double gain = find_step(design, slopes_);
    const double longest =
        std::max(intercept_step_.lpNorm<Eigen::Infinity>(), slope_step_.lpNorm<Eigen::Infinity>());
    double share = longest > max_step ? max_step / longest : 1;
    for (int halvings = 0;; ++halvings, share /= 2) {
      if (halvings == max_halvings || !(share * gain > least_gain - 1e-9 * best)) return best;
      intercepts_ = intercepts + share * intercept_step_;
      slopes_ = slopes + share * slope_step_;
      const double tried = evaluate(design, intercepts_, slopes_);
      if (tried >= best) {
        best = tried;
        break;
      }
    }
    intercepts = intercepts_;
    slopes = slopes_;
  }
  return best;
}

double Regression::evaluate(const Design& design, const Eigen::VectorXd& intercepts,
                            const Eigen::VectorXd& slopes) {
  const std::vector<std::int64_t>& runs = *design.runs;
  for (Eigen::Index k = 0; k < intercepts.size(); ++k) {
    float* etas = etas_.data() + runs[k];
    for (Eigen::Index f = 0; f < slopes.size(); ++f) {
      kernel_.add_scaled(f == 0 ? design.offsets + runs[k] : etas, static_cast<float>(slopes[f]),
                         design.predictors->col(f).data() + runs[k],
                         f == 0 ? static_cast<float>(intercepts[k]) : 0, runs[k + 1] - runs[k],
                         etas);
    }
  }
  return kernel_.likelihood(counts_.data(), etas_.data(), dispersion_, runs.back(),
                            residuals_.data(), curvatures_.data()) -
         penalty_ * slopes.squaredNorm();
}

/// Solves for Newton's step at the last point evaluated, and returns the gain that it promises.
/// The intercepts' block of the Hessian is diagonal, so they are eliminated first.
double Regression::find_step(const Design& design, const Eigen::VectorXd& slopes) {
  const std::vector<std::int64_t>& runs = *design.runs;
  const Eigen::Index count = slopes.size();
  const auto predictor = [&](Eigen::Index f) { return design.predictors->col(f).data(); };
  gradient_ = -2 * penalty_ * slopes;
  hessian_ = 2 * penalty_ * Eigen::MatrixXd::Identity(count, count);
  for (Eigen::Index f = 0; f < count; ++f) {
    gradient_[f] += kernel_.sum_products(residuals_.data(), predictor(f), nullptr, runs.back());
    for (Eigen::Index e = 0; e <= f; ++e) {
      hessian_(f, e) +=
          kernel_.sum_products(curvatures_.data(), predictor(f), predictor(e), runs.back());
    }
  }

  double gain = 0;
  intercept_step_.setZero(intercepts_.size());
  cross_.setZero(count, intercepts_.size());
  for (Eigen::Index k = 0; design.fit_intercepts && k < intercepts_.size(); ++k) {
    const std::int64_t size = runs[k + 1] - runs[k];
    const float* curvatures = curvatures_.data() + runs[k];
    const double residual =
        kernel_.sum_products(residuals_.data() + runs[k], nullptr, nullptr, size);
    const double curvature =
        kernel_.sum_products(curvatures, nullptr, nullptr, size) + least_curvature;
    intercept_step_[k] = residual / curvature;
    gain += residual * intercept_step_[k];
    for (Eigen::Index f = 0; f < count; ++f) {
      const double coupling =
          kernel_.sum_products(curvatures, predictor(f) + runs[k], nullptr, size);
      cross_(f, k) = coupling / curvature;
      gradient_[f] -= coupling * intercept_step_[k];
      for (Eigen::Index e = 0; e <= f; ++e) hessian_(f, e) -= coupling * cross_(e, k);
    }
  }
  slope_step_ = hessian_.ldlt().solve(gradient_);
  intercept_step_ -= cross_.transpose().lazyProduct(slope_step_);
  return (gain + gradient_.dot(slope_step_)) / 2;
}

}  // namespace neurocensus::factors
