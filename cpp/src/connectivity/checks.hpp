#pragma once

#include <cstdint>
#include <sstream>
#include <stdexcept>
#include <string>

#include "neurocensus/connectivity.hpp"

namespace neurocensus::connectivity {

/// Also refuses NaN.
inline void require_between(const std::string& name, double value, double low, double high) {
  if (value >= low && value <= high) return;
  std::ostringstream message;
  message.precision(12);
  message << "The " << name << " must be between " << low << " and " << high << ", not " << value
          << ".";
  throw std::invalid_argument(message.str());
}

inline void require_size(const std::string& name, double value, double low = 0) {
  require_between(name, value, low, static_cast<double>(max_elements));
}

inline void require_count(const std::string& name, std::int64_t value) {
  require_size(name, static_cast<double>(value), 1);
}

}  // namespace neurocensus::connectivity
