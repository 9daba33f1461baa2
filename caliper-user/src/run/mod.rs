//! Carries out one plan: collect, symbolize, store.
