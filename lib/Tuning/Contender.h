//===- Contender.h - A compiled model that is to be timed -------*- C++ -*-===//

#ifndef VTC_LIB_TUNING_CONTENDER_H
#define VTC_LIB_TUNING_CONTENDER_H

#include "VTC/Runtime/Model.h"

namespace vtc::tuning {

struct Times {
  /// In launch order.
  std::vector<double> kernelSeconds;
  /// On a GPU, a graph hides gaps between launches that those include.
  double runSeconds = 0;
};

/// Each call has a context and buffers of its own. The spinning workers of one
/// contender thus never slow another, and no lucky address lasts.
class Contender {
public:
  Contender(std::shared_ptr<runtime::Model> model,
            std::vector<runtime::Tensor> inputs)
      : model(std::move(model)), inputs(std::move(inputs)) {}

  runtime::Result<std::vector<runtime::Tensor>> computeOutputs();

  /// The least times of a few runs. The simulator has no clock worth reading,
  /// so there each warp instruction counts as a nanosecond, and in a whole run
  /// each launch as 2 us.
  runtime::Result<Times> time();

private:
  std::shared_ptr<runtime::Model> model;
  std::vector<runtime::Tensor> inputs;
  std::optional<Times> simulatedTimes;
};

} // namespace vtc::tuning

#endif // VTC_LIB_TUNING_CONTENDER_H
