// A task's arguments with room for its dependencies, under the name that sources written for
// hw-native-sys/simpler use.
#pragma once

#include "pto_orchestration_api.h"

template <size_t Capacity = 16>
class CoreTaskArgsWithDeps : public CoreTaskArgs {
public:
    CoreTaskArgsWithDeps() = default;
    // The base points into this object.
    CoreTaskArgsWithDeps(const CoreTaskArgsWithDeps &) = delete;
    CoreTaskArgsWithDeps &operator=(const CoreTaskArgsWithDeps &) = delete;

    template <typename... Ids>
    void add_dep(Ids... ids) {
        if (count_ + sizeof...(ids) > Capacity) {
            simpler_fail_at(SIMPLER_STATUS_INVALID_ARGS, {}, "a CoreTaskArgsWithDeps<%zu> is full", Capacity);
        }
        ((ids_[count_++] = ids), ...);
        CoreTaskArgs::set_dependencies(ids_, count_);
    }

    // The same, as with DEP_WAIT.
    template <typename... Ids>
    void add_dep_wait(Ids... ids) {
        add_dep(ids...);
    }

    void reset() { CoreTaskArgs::reset(), count_ = 0; }
    void clear() { reset(); }

private:
    using CoreTaskArgs::set_dependencies;

    PTO2TaskId ids_[Capacity];
    uint32_t count_ = 0;
};
