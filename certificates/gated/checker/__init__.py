"""Rechecks a step-size certificate with integers and fractions. It shares no arithmetic with the prover."""
