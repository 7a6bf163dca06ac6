// Every pass, by name, for workers in other processes.

#include <stdexcept>
#include <utility>

#include "map/denoise.hpp"
#include "model/e_step.hpp"
#include "model/moments.hpp"
#include "quality/census.hpp"
#include "quality/screen.hpp"
#include "search/division.hpp"

namespace neurocensus {

// Of folders that have no header but the public one.
extern const Pass::Kind expression_pass;
extern const Pass::Kind factors_pass;
extern const Pass::Kind mapping_pass;
extern const Pass::Kind markers_pass;
extern const Pass::Kind summed_pass;

namespace {

const Pass::Kind& find_pass(const std::string& name) {
  for (const Pass::Kind* kind : {
           &depths_pass,
           &genes_pass,
           &expression_pass,
           &factors_pass,
           &mapping_pass,
           &markers_pass,
           &summed_pass,
           &embedding::profiles_pass,
           &embedding::locate_pass,
           &tally_pass,
           &e_step_pass,
           &route_pass,
           &census_pass,
           &screen_pass,
       }) {
    if (name == kind->name) return *kind;
  }
  throw std::invalid_argument("There is no pass called " + name +
                              ". Install the same version of neurocensus on every machine.");
}

}  // namespace

Pass::Pass(const std::string& name, Arrays tables) : Pass(find_pass(name), std::move(tables)) {}

}  // namespace neurocensus
