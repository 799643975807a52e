"""Arguments on their way in, and arrays on their way out: conversion, axes, indices and exports."""
