//===- Sites.h - Where a record can change the code -------------*- C++ -*-===//
//
// Choices travel in the IR: `attachEntries` puts them on a function, and
// `Survey` reads from the compiled function what was chosen and what else could
// have been.
//
//===----------------------------------------------------------------------===//

#ifndef VTC_TUNING_SITES_H
#define VTC_TUNING_SITES_H

#include "VTC/Tuning/Record.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace vtc::tuning {

/// Makes the tuning passes follow `entries`, which may be empty.
void attachEntries(mlir::func::FuncOp function, const Entries &entries,
                   bool areSimulated);

/// A movement op, a kernel, or the chains of a run.
struct Site {
  std::string key, about;
  /// Empty for a kernel whose schedule has no tiling to offer.
  std::string taken;
  std::vector<std::string> alternatives;
};

struct Survey {
  /// `function` had entries attached, and has been compiled. Its kernels have
  /// their tilings only if they have code.
  static Survey of(mlir::func::FuncOp function);

  /// The largest tensor first.
  std::vector<Site> decisions;
  /// Those of one run, in order.
  std::vector<Site> kernels;
  /// One, if the function has code and could have a chain.
  std::vector<Site> chains;
};

/// If `function` had entries attached, adds `key`, `tiling` and `other_tilings`
/// to the kernels of its report.
void addToReport(mlir::func::FuncOp function, llvm::json::Object &report);

} // namespace vtc::tuning

#endif // VTC_TUNING_SITES_H
