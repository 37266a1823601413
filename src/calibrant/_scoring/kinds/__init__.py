"""Kinds"""
