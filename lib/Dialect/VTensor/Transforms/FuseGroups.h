//===- FuseGroups.h - Vertical fusions among groups -------------*- C++ -*-===//

#ifndef VTC_LIB_DIALECT_VTENSOR_TRANSFORMS_FUSEGROUPS_H
#define VTC_LIB_DIALECT_VTENSOR_TRANSFORMS_FUSEGROUPS_H

#include "Groups.h"

#include "VTC/Dialect/VTensor/Transforms/Fusions.h"

namespace vtc::vtensor {

/// Lists the fusions among complete `groups`, and takes those that are legal
/// and asked for.
SmallVector<Fusion> fuseGroups(Groups &groups);

} // namespace vtc::vtensor

#endif // VTC_LIB_DIALECT_VTENSOR_TRANSFORMS_FUSEGROUPS_H
