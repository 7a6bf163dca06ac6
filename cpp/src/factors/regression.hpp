#pragma once

#include <Eigen/Core>
#include <cstdint>
#include <vector>

#include "kernels/factors.hpp"
#include "neurocensus/counts.hpp"
#include "neurocensus/factors.hpp"

namespace neurocensus::factors {

/// An offset at which an observation with no count adds nothing. It marks padding.
constexpr float absent = -1000;

/// The predictors of a regression. Observations come in padded runs, each with its own intercept.
struct Design {
  const float* offsets = nullptr;                   ///< Added to eta.
  const Eigen::MatrixXf* predictors = nullptr;      ///< Observations x factors.
  const std::vector<std::int64_t>* runs = nullptr;  ///< Where each starts, and the last ends.
  bool fit_intercepts = false;
};

/// Penalised negative binomial regression of one gene on the cells' factors, or of one cell on the
/// genes' weights. Only that one line of the counts is ever dense. Each thread needs its own.
class Regression {
 public:
  Regression(const FactorOptions& options, InstructionSet set);

  /// Takes up to `max_steps` Newton steps, each halved until the objective does not fall. Returns
  /// the penalised log-likelihood. `counts.genes` index the observations.
  double improve(const Design& design, Row counts, int max_steps,
                 Eigen::Ref<Eigen::VectorXd> intercepts, Eigen::Ref<Eigen::VectorXd> slopes);

 private:
  double evaluate(const Design& design, const Eigen::VectorXd& intercepts,
                  const Eigen::VectorXd& slopes);
  double find_step(const Design& design, const Eigen::VectorXd& slopes);

  kernels::Factors kernel_;
  float dispersion_;
  double penalty_;
  std::vector<float> counts_, etas_, residuals_, curvatures_;
  Eigen::VectorXd intercepts_, slopes_, intercept_step_, slope_step_, gradient_;
  Eigen::MatrixXd hessian_, cross_;
};

}  // namespace neurocensus::factors
